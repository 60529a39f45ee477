"""A second reader for breast histopathology. Research software, not a medical device."""

__version__ = "0.1.0"
