"""Pretrained image networks: converting one to ONNX, its file, and running it.

Only `conversion` and `pretrained` need PyTorch or the network. See docs/encoders.md.
"""

DEFAULT_SOURCE = "facebook/dinov2-small"
NO_ENCODER = "none"
"""In place of an encoder's name, this asks for none."""
