"""WebHDFS, Hadoop's REST API for files. It is a client of the store that lives in its daemons."""
