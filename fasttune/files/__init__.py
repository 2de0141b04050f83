"""Users' tables in, predictions out, saved models and named data sets."""
