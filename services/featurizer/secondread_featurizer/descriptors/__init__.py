"""Descriptor blocks of the squares of a slide: one module a block."""
