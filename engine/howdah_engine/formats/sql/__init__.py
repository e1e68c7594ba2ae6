"""`Sql`, and its reader."""
