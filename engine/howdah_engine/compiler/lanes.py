"""Where an evaluation stands: which lanes are at this line, and what their variables hold.

A function runs once for a whole batch, with one lane for each row. An `if` parts the lanes, and
each branch runs for its own. A call, a comprehension or a loop over a list opens a new `Scope`,
whose lanes each belong to a lane of the scope around it. With the rows "a b" and "c", the loop in

    for word in line.split():

has three lanes, whose `owners` are 0, 0 and 1.

A row that cannot be finished here, above all because it raises, is *marked*. Its lanes hold any
value until their statement ends, and are then dropped. Whoever runs the function must discard the
row's pairs and counts, and give it to the interpreter.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType

import numpy as np

from howdah_engine.compiler.source import Refused
from howdah_engine.compiler.values import Constant, Parts, Value, concat, merge
from howdah_engine.kernels.arrays import Numbers

_MAX_ASSIGNMENTS = 12  # More to one variable, as in a long loop, are merged to free their memory.


class Run:
    """One evaluation of a function, for `size` rows."""

    def __init__(self, size: int) -> None:
        self.marked = np.zeros(size, bool)
        self.marks = 0  # It grows whenever rows are marked.
        self.counts: list[tuple[Numbers, Value, Value]] = []  # Rows, names and amounts.
        # These tell whether compiling pays, and unlike a clock, tell every attempt the same.
        self.operations = 0
        self.lane_operations = 0  # The interpreter would have taken so many steps.
        self.python_values = 0  # So many values went to or came from Python's own functions.
        self.line: tuple[CodeType, int] | None = None  # That of the running statement.
        self._losses: Counter[tuple[CodeType, int] | None] = Counter()

    def lose(self, values: int) -> None:
        self.python_values += values
        self._losses[self.line] += values

    def worst_line(self) -> str:
        """Name the line that has left the most to Python."""
        worst = max(self._losses, key=self._losses.__getitem__, default=None) or self.line
        return str(Refused.at(*worst, "too much of it needs Python") if worst else "")

    def lanes(self) -> "Lanes":
        """One lane for each row, with no variables yet."""
        return Scope(self, len(self.marked)).lanes()


@dataclass(eq=False)
class Scope:
    run: Run
    size: int
    outer: "Lanes | None" = None
    owners: Numbers | None = None  # Each lane's place in `outer`. With None, they are one to one.
    own: frozenset[str] | None = None  # Other variables are `outer`'s. With None, none is.
    # Each variable has its assignments, the latest last, with the lanes that each was made for.
    variables: dict[str, list[tuple["Lanes", Value]]] = field(default_factory=dict)
    yielded: list[tuple[Numbers, Value]] = field(default_factory=list)
    returned: list[tuple[Numbers, Value]] = field(default_factory=list)
    continued: list["Lanes"] = field(default_factory=list)  # These are of the innermost loop.
    broken: list["Lanes"] = field(default_factory=list)

    def lanes(self) -> "Lanes":
        return Lanes(self, np.arange(self.size))

    @cached_property
    def rows(self) -> Numbers:
        if self.outer is None:
            return np.arange(self.size)
        return self.outer.rows if self.owners is None else self.outer.rows.take(self.owners)

    def has(self, name: str) -> bool:
        if self.outer is None or self.own is None or name in self.own:
            return name in self.variables
        return self.outer.scope.has(name)

    def all_yielded(self) -> tuple[Numbers, Value]:
        """The lane of each thing that was yielded, and the things, in the interpreter's order."""
        if len(self.yielded) == 1:
            return self.yielded[0]
        lanes = np.concatenate([np.empty(0, np.intp), *(at for at, _ in self.yielded)])
        order = lanes.argsort(kind="stable")
        return lanes.take(order), concat([value for _, value in self.yielded]).take(order)


class Lanes:
    """Some of a scope's lanes, in order. An expression gives a `Value` with one lane for each."""

    def __init__(self, scope: Scope, indexes: Numbers) -> None:
        self.scope, self.indexes, self.run = scope, indexes, scope.run
        self._read: dict[str, tuple[object, Value]] = {}
        self._marks = 0

    def __len__(self) -> int:
        return len(self.indexes)

    @cached_property
    def rows(self) -> Numbers:
        return self.pick(self.scope.rows)

    def pick(self, numbers: Numbers) -> Numbers:
        """These lanes' own, of one number for each lane of the scope."""
        return numbers if len(self) == self.scope.size else numbers.take(self.indexes)

    def take(self, places: Numbers) -> "Lanes":
        """Those at some places among these, which must rise."""
        return self if len(places) == len(self) else Lanes(self.scope, self.indexes.take(places))

    def where(self, mask: Numbers) -> "Lanes":
        return self.take(np.flatnonzero(mask))

    def union(self, parts: Iterable["Lanes"]) -> "Lanes":
        """Put some parts of these lanes together again."""
        some = [part for part in parts if len(part)]
        if sum(map(len, some)) == len(self):
            return self
        if len(some) == 1:
            return some[0]
        indexes = np.concatenate([self.indexes[:0], *(part.indexes for part in some)])
        return Lanes(self.scope, np.sort(indexes, kind="stable"))

    def mark(self, places: Numbers | slice = slice(None)) -> None:
        """Leave the rows of these lanes, or of some of them, to the interpreter."""
        self.run.marked[rows := self.rows[places]] = True
        self.run.lose(len(rows))
        self.run.marks += len(rows)

    def unmarked(self) -> "Lanes":
        if self._marks == self.run.marks:
            return self
        lanes = self.where(~self.run.marked.take(self.rows))
        lanes._marks = self.run.marks
        return lanes

    def enter(self, owners: Numbers | None = None, own: frozenset[str] | None = None) -> "Lanes":
        """All lanes of a new `Scope` within these."""
        size = len(self if owners is None else owners)
        return Scope(self.run, size, self, owners, own).lanes()

    def write(self, name: str, value: Value) -> None:
        earlier = self.scope.variables.get(name, []) if len(self) < self.scope.size else []
        kept = [each for each in earlier if each[0] is not self]
        self.scope.variables[name] = kept = [*kept, (self, value)]
        if len(kept) > _MAX_ASSIGNMENTS:
            indexes = np.concatenate([lanes.indexes for lanes, _ in kept])
            every = Lanes(self.scope, np.flatnonzero(np.bincount(indexes)))
            self.scope.variables[name] = [(every, every.read(name))]

    def read(self, name: str) -> Value:
        """Lanes in which the variable has no value are marked."""
        assignments = self.scope.variables.get(name)
        if name not in self._read or self._read[name][0] is not assignments:
            self._read[name] = assignments, self._look_up(name)
        return self._read[name][1]

    def _look_up(self, name: str) -> Value:
        scope = self.scope
        if scope.outer is not None and scope.own is not None and name not in scope.own:
            owners = self.indexes if scope.owners is None else self.pick(scope.owners)
            return scope.outer.read(name).take(owners)
        parts: list[tuple[Numbers, Value]] = []
        left, indexes = np.arange(len(self)), self.indexes
        for lanes, value in reversed(scope.variables.get(name, [])):
            if lanes is self and not parts:
                return value
            places = indexes if len(lanes) == scope.size else lanes._places.take(indexes)
            if (found := places >= 0).all():
                return self.merge([*parts, (left, value.take(places))])
            if found.any():
                parts.append((left[found], value.take(places[found])))
                left, indexes = left[~found], indexes[~found]
        self.mark(left)
        return self.merge(parts)

    @cached_property
    def _places(self) -> Numbers:
        places = np.full(self.scope.size, -1)
        places[self.indexes] = np.arange(len(self))
        return places

    def merge(self, parts: Parts) -> Value:
        """One value from parts at rising places. Any lane that they leave out must be marked."""
        parts = [(places, part) for places, part in parts if len(places)]
        assert all(len(places) == len(part) for places, part in parts)
        if not parts:
            return Constant(None, len(self))
        if len(parts[0][0]) == len(self):
            return parts[0][1]  # type: ignore[no-any-return]
        if sum(len(places) for places, _ in parts) < len(self):
            is_left = np.ones(len(self), bool)
            for places, _ in parts:
                is_left[places] = False
            left = np.flatnonzero(is_left)
            parts = [*parts, (left, parts[0][1].take(np.zeros(len(left), np.intp)))]
        return merge(len(self), parts)
