"""Slides and plain images, read by window and physical resolution."""

from secondread.slides.opening import open_path, open_slide, slide_files
from secondread.slides.slide import Slide

__all__ = ["Slide", "open_path", "open_slide", "slide_files"]
