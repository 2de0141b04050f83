"""The bandit's own learners for tables. They take prepared rows: finite numbers, of float32."""
