"""Tells whether a job's code can change nothing in its process but its own objects.

Each load of such a job makes those objects anew, so one process can run its attempts in turn, and
none can tell. The job may use only modules that keep no state for their callers, and may set only
the attributes of `self`. When in doubt, it is not self-contained.
"""

import dis
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import IO, Any
from weakref import WeakSet

from howdah_engine.protocol import renamed

# Each load seeds the generators of `random` and NumPy.
_STATELESS = re.compile(
    r"(howdah(_common|_engine)?|cloudpickle|numpy|pyarrow|__future__|_thread|_?abc|array|base64"
    r"|binascii|_?bisect|builtins|calendar|cmath|_?collections|contextlib|copy|copyreg|_?csv"
    r"|dataclasses|datetime|decimal|difflib|enum|fnmatch|fractions|_?functools|_hashlib|hashlib"
    r"|_?heapq|html|ipaddress|itertools|json|marshal|math|numbers|_?operator|pathlib|posixpath"
    r"|_?random|re|reprlib|shlex|statistics|string|_?struct|textwrap|time|types|typing|unicodedata"
    r"|urllib(?!\.request)|zlib)(\..+)?"
)
# These reach other modules or attributes by name, or change a setting of the modules above.
_WITH_EFFECTS = re.compile(
    r"__(import|builtins|dict|del|setattr)__|eval|exec|vars|(set|del)attr|os|sys|connect|tzset"
    r"|(un)?register.*|(en|dis)able_.*|set(_|err|context|first|buf).*|getcontext|entities"
    r"|(Default|Basic|Extended)Context|field_size_limit|urlopen|uses_.*|start_new_thread|pickle"
    r"|dispatch_table"
)
_ATTRIBUTE_CHANGES = ("STORE_ATTR", "DELETE_ATTR")


@dataclass
class Footprint:
    """What a pickled job takes from its process, and the code that it brings."""

    modules: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # Of the things that it takes from modules.
    functions: list[CodeType] = field(default_factory=list)
    classes: WeakSet[type] = field(default_factory=WeakSet)
    globals: list[tuple[str, str]] = field(default_factory=list)  # Modules, and names put in them.
    sets_up_libraries: bool = False

    def is_self_contained(self) -> bool:
        return (
            not self.sets_up_libraries
            and all(map(_STATELESS.fullmatch, self.modules))
            and not any(map(_WITH_EFFECTS.fullmatch, self.names))
            and all(map(_keeps_to_itself, self.functions))
        )


class NotingUnpickler(renamed.Unpickler):
    def __init__(self, file: IO[bytes], footprint: Footprint) -> None:
        super().__init__(file)
        self._footprint = footprint

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        self._footprint.modules.add(module)
        self._footprint.names.add(name)
        if name != "subimport":
            return found

        def import_module(wanted: str) -> Any:  # This is how cloudpickle sends a module.
            self._footprint.modules.add(wanted)
            return found(wanted)

        return import_module


@lru_cache(1024)
def _keeps_to_itself(function: CodeType) -> bool:
    for code in _with_inner(function):
        if any(map(_WITH_EFFECTS.fullmatch, (code.co_name, *code.co_names))):
            return False
        steps = [s for s in dis.get_instructions(code) if s.opname not in ("COPY", "EXTENDED_ARG")]
        imported = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        if not all(map(_STATELESS.fullmatch, imported)) or _changes_others_attributes(steps):
            return False
    return True


def _changes_others_attributes(steps: list[dis.Instruction]) -> bool:
    """In `self.n += 1` the object is named before the load of `n`, and not before the store."""
    changed = {step.argval for step in steps if step.opname in _ATTRIBUTE_CHANGES}
    loaded = {step.argval for step in steps if step.opname == "LOAD_ATTR"}
    for before, step in pairwise(steps):
        if step.opname in ("LOAD_ATTR", *_ATTRIBUTE_CHANGES) and step.argval in changed:
            is_update = before.opname == "SWAP" and step.argval in loaded
            if not (is_update or _loads_self(before)):
                return True
    return False


def _loads_self(step: dis.Instruction) -> bool:
    """From Python 3.13 on, one instruction may load two variables."""
    if "LOAD_FAST" not in step.opname and step.opname != "LOAD_DEREF":
        return False
    return bool((step.argval[-1] if isinstance(step.argval, tuple) else step.argval) == "self")


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
