"""Input and output formats. Making a format loads neither Arrow nor NumPy; using one does."""
