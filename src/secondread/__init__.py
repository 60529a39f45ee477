"""A second reader for breast histopathology. Research software, not a medical device."""
