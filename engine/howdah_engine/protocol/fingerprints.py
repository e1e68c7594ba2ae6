"""What one side of a job depends on, as digests that tell whether earlier work still holds."""

import hashlib
from typing import Self

from howdah_common.messages import Message, pack

# The state of each thing that an attempt read as it ran. Those of several attempts merge with `|`.
Reads = dict[str, str]


class Fingerprint(Message):
    """Each part is named as a report would name it, such as "the mapper"."""

    code: dict[str, str] = {}
    rest: dict[str, str] = {}
    doubt: str = ""  # If set, the side's work is never reused, and this says why.
    by_position: bool = False  # A task's result also depends on its number, and the number of maps.

    def key(self, with_code: bool = True) -> str:
        parts = sorted(self.rest.items()), sorted(self.code.items()) if with_code else None
        return hashlib.sha256(pack(parts)).hexdigest()

    def changes(self, earlier: Self) -> list[str]:
        now, then = self.code | self.rest, earlier.code | earlier.rest
        return [f"{name} changed" for name in now | then if now.get(name) != then.get(name)]
