"""Jobs to run as `howdah run examples:NAME`, and to copy."""
