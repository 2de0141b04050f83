"""BM25 nearest neighbours: tokens, the index, the search, votes and the classifier."""
