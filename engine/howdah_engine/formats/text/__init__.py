"""`Text` and `KeyValue`, and values as text."""
