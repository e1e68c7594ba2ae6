"""Jobs with no combiner. howdah, Spark and the plain answer all use these very functions."""
