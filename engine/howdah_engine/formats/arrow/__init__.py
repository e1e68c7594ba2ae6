"""Python values as the Arrow arrays that users see, in `@batch` mappers and Parquet files."""
