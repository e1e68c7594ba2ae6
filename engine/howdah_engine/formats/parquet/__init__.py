"""`Parquet`, and its reader and writer."""
