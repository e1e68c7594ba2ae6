"""A client's connection to a cluster: submitting jobs, following them, and their results."""
