"""A job's steps on the file system: checking its paths, publishing its output, clearing up."""
