"""The same work in Hadoop, Spark, Dask and DuckDB, written as their own users would."""
