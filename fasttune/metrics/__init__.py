"""Scores for many models at once, and their intervals."""
