"""Python values as Arrow columns, with their exact types."""
