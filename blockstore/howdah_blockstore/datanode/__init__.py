"""The DataNode, which keeps replicas, with its protocol and its client."""
