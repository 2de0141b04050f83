"""Scores from recorded answers, and their intervals."""
