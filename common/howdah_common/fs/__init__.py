"""The file-system interface, and this machine's files behind it."""
