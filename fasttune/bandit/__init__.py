"""Choosing a learner and its settings together, as a multi-armed bandit."""
