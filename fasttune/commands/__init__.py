"""From a user's rows to a model and its predictions, for the command line and Python alike."""
