"""`Text` and `KeyValue`, and the reading of lines that other text formats share."""
