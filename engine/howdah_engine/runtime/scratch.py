"""An attempt's private folder on the local disk, which is removed when the attempt ends."""

from itertools import count
from pathlib import Path


class ScratchSpace:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()

    def new_file(self) -> Path:
        """A path that nothing else uses."""
        return self._folder / f"run-{next(self._numbers)}"
