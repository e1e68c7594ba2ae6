"""Makes a job's package, from a running program or from an upload."""
