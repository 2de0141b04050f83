"""From a file to a tuned model and its predictions: the work behind the command line."""
