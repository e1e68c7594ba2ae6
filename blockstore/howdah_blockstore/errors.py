"""The block store's own errors. The rest of the tree is in `howdah_common.errors`."""

from howdah_common.errors import Conflict, StorageError, Unavailable


class SafeMode(Unavailable):
    """The NameNode awaits its DataNodes' reports, and takes no change until then."""


class SafeModeByHand(SafeMode):
    """An operator has stopped all changes."""


class FileBusy(Conflict, OSError):
    """Another writer holds the file's lease."""


class LeaseLost(Conflict, StorageError):
    """The writer was silent for too long, or its folder was deleted. A new write may succeed."""


class BadReplica(StorageError):
    """One replica is absent or fails its checksums. Another may be good."""

    status = 409


class BlockMissing(StorageError):
    """No replica of a block can be read."""


class ForeignCluster(Conflict):
    """A daemon's folder belongs to another cluster than the NameNode's."""
