"""Hyperparameter search that shares work between candidates."""
