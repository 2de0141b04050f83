"""Users' files in and out, and the named data sets."""
