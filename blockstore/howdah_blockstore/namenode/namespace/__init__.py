"""Files, folders and leases, in SQL."""
