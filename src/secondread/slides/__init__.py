"""Slides and plain images, read by window and physical resolution."""

from secondread.slides.finding import slide_files
from secondread.slides.layout import Scene
from secondread.slides.opening import open_path, open_slide
from secondread.slides.seen import Reading, Seen
from secondread.slides.slide import Slide

__all__ = ["Reading", "Scene", "Seen", "Slide", "open_path", "open_slide", "slide_files"]
