"""`FixedLength` and `WholeFile`, whose records are plain bytes."""
