"""The talk's experiments, and the comparison of `BanditSearchCV` with other tools."""
