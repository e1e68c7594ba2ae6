"""The block store's client."""

from howdah_blockstore.client.store import FileChecksum, StoreClient
from howdah_blockstore.client.writer import FileWriter

__all__ = ["FileChecksum", "FileWriter", "StoreClient"]
