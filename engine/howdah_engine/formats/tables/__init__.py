"""What tables share in every format: rows, schemas, and columns in folders' names."""
