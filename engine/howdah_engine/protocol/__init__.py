"""All of the engine that daemons import. Nothing here loads Arrow or NumPy."""
