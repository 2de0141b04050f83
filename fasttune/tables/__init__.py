"""Column types, cells, encoders, copies and splits."""
