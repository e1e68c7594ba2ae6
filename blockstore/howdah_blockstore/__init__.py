"""The block store: NameNode, DataNodes, their client and WebHDFS."""
