"""From what earlier releases saved to today's classes: ours, and scikit-learn's."""
