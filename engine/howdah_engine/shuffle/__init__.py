"""Takes a map's pairs to the reducers' order: buffers, folds, partitions, spills and merges."""
