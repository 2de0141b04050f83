"""One sweep per learner."""
