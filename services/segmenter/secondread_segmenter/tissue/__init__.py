"""Where the tissue is, and which of it is spoilt, from a low-resolution view."""
