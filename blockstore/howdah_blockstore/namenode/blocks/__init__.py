"""The block manager: where replicas are and should be. It does no I/O."""
