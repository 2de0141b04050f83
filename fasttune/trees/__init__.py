"""Decision trees in compiled code."""
