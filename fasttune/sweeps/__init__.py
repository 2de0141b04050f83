"""The protocol, its runner, and a file of sweeps for each family of learners."""
