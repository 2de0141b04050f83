"""Linear models on the n-grams of texts, which train sixteen classes in one pass."""
