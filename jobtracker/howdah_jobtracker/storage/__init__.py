"""The block store, as the REST API and the dashboard show it."""
