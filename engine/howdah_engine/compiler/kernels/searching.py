"""Finds bytes in a `Text`, and cuts it there. Nothing is copied: a piece is a narrower range."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from howdah_engine.compiler.room import BYTES_PER_LANE, require_room
from howdah_engine.compiler.values import Lists, Text
from howdah_engine.kernels.arrays import Numbers, ranges, starts_from

ASCII = [chr(code) for code in range(128)]
# The white space beyond ASCII. A test holds this to each Python's own list.
WIDE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


@lru_cache(64)
def byte_class(has: Callable[[str], object]) -> bytes:
    """A table with 1 for each ASCII character that passes a test, and 0 for any other byte."""
    return bytes(bool(has(character)) for character in ASCII) + bytes(128)


def in_class(table: bytes, data: Numbers) -> Numbers:
    return np.frombuffer(data.tobytes().translate(table), bool)


def packed(text: Text) -> Text:
    """The same text, with each lane right after the one before."""
    return Text.of(text.binary)


def dense(text: Text) -> Text:
    """The same text, with not too many other bytes to search through."""
    return packed(text) if 2 * text.sizes.sum() < len(text.data) else text


def bytes_at(text: Text, places: Numbers) -> Numbers:
    """A place beyond the data gives any byte."""
    return text.data.take(places, mode="clip") if len(text.data) else np.zeros(len(text), np.uint8)


def spans(text: Text, places: Numbers, size: int = 1) -> tuple[Numbers, Numbers]:
    """Of some rising places, the first and how many at which each lane has `size` bytes."""
    padded = np.concatenate([[-len(text.data) - size], places, [len(text.data) + 1]])

    def ranks(bounds: Numbers, guesses: Numbers) -> Numbers:
        """To check a guess is several times as fast as to search."""
        wrong = np.flatnonzero(
            (padded.take(guesses) >= bounds) | (padded[1:].take(guesses) < bounds)
        )
        guesses[wrong] = places.searchsorted(bounds.take(wrong))
        return guesses

    each, rest = divmod(len(places), len(text))
    firsts = (
        places.searchsorted(text.starts)
        if rest
        else ranks(text.starts, np.arange(len(text)) * each)
    )
    lasts = ranks(text.ends - (size - 1), np.append(firsts[1:], len(places)))
    return firsts, np.maximum(lasts - firsts, 0)


def count_within(text: Text, places: Numbers) -> Numbers:
    """How many of some rising places lie in each lane."""
    return spans(text, places)[1] if len(places) else np.zeros(len(text), np.intp)


def is_wide(text: Text) -> Numbers:
    """Whether each lane holds more than ASCII."""
    if text.data.max(initial=0) < 128:
        return np.zeros(len(text), bool)
    return count_within(text, np.flatnonzero(text.data >= 0xC0)) > 0


def has_wide_space(text: Text) -> Numbers:
    if text.data.max(initial=0) < 128:
        return np.zeros(len(text), bool)
    leads = np.flatnonzero(text.data >= 0xC0)
    a, b, c = (text.data.take(leads + n, mode="clip").astype(np.int32) for n in range(3))
    codes = np.where(a < 0xE0, a << 8 | b, a << 16 | b << 8 | c)
    spaces = [int.from_bytes(space.encode()) for space in WIDE_SPACES]
    return count_within(text, leads[np.isin(codes, spaces)]) > 0


def holds_at(text: Text, places: Numbers, part: bytes) -> Numbers:
    """Whether each lane is long enough for `part`, and has it at its place."""
    lanes = np.flatnonzero(text.sizes >= len(part))
    for number, byte in enumerate(part):
        if len(lanes):
            lanes = lanes[text.data.take(places.take(lanes) + number) == byte]
    found = np.zeros(len(text), bool)
    found[lanes] = True
    return found


class Matches:
    """Where a string occurs. Lane `i` has `counts[i]` of the `places`, from `firsts[i]` on."""

    def __init__(self, text: Text, part: str) -> None:
        """`part` is not empty."""
        self.text = text = dense(text)
        first, *rest = encoded(part)
        self.size = 1 + len(rest)
        places = np.flatnonzero(text.data[: max(0, len(text.data) - len(rest))] == first)
        for number, byte in enumerate(rest, 1):
            places = places[text.data.take(places + number) == byte]
        self.places = places
        self.firsts, self.counts = spans(text, places, self.size)

    def overlap(self) -> Numbers:
        """Whether matches may overlap in each lane, as those of "aa" do in "aaa"."""
        places = self.places[: len(self.places) * (self.size > 1)]
        return count_within(self.text, places[:-1][np.diff(places) < self.size]) > 0

    def place(self, from_right: bool) -> Numbers:
        """The place of each lane's first or last match, if it has any."""
        numbers = self.firsts + self.counts - 1 if from_right else self.firsts
        return self.places.take(numbers, mode="clip") if len(self.places) else self.text.starts

    def pieces(self, most: int, from_right: bool) -> Lists:
        """Cut each lane at its first or last `most` matches, or at all if that is negative."""
        text, firsts = self.text, self.firsts
        counts = self.counts if most < 0 else np.minimum(self.counts, min(most, len(text.data)))
        offsets = starts_from(counts + 1)
        require_room(BYTES_PER_LANE * offsets[-1] // 2)
        ends = np.zeros(offsets[-1], np.intp)
        if len(self.places):
            firsts = firsts + self.counts - counts if from_right else firsts
            self.places.take(ranges(firsts, counts + 1), mode="clip", out=ends)
        starts = np.empty_like(ends)
        np.add(ends[:-1], self.size, out=starts[1:])
        starts[offsets[:-1]], ends[offsets[1:] - 1] = text.starts, text.ends
        return Lists.of(Text(text.data, starts, ends), counts + 1)


def runs(text: Text, is_inside: Callable[[Numbers], Numbers]) -> Lists:
    """Each lane's longest runs of the bytes that pass a test."""
    if (text.starts[1:] < text.ends[:-1]).any():
        text = packed(text)  # One lane's end must not cut a run of another's.
    inside = np.zeros(len(text.data) + 2, bool)  # Entry `i` is about the byte before place `i`.
    inside[1:-1] = is_inside(text.data)
    is_edge = inside[1:] != inside[:-1]
    require_room(BYTES_PER_LANE * np.count_nonzero(is_edge) // 4)
    edges = np.flatnonzero(is_edge)
    # No run goes on beyond its lane, so one that would is cut there.
    bounds = np.concatenate([text.starts, text.ends])
    if len(cuts := bounds[inside.take(bounds) & inside[1:].take(bounds)]):
        cuts = np.flatnonzero(np.bincount(cuts))
        edges = np.sort(np.concatenate([edges, cuts, cuts]), kind="stable")
    starts, ends = edges.reshape(-1, 2).T.copy()
    firsts, counts = spans(text, starts)
    items = Text(text.data, starts, ends)
    if np.array_equal(starts_from(counts), np.append(firsts, len(starts))):
        return Lists.of(items, counts)
    return Lists(items, firsts, firsts + counts)
