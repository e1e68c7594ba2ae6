"""The NameNode: a durable namespace, and the block manager that keeps its blocks alive."""
