"""Hadoop's standard Writables, as Python values, as bytes and as the text that Java gives them.

Damaged bytes raise `ValueError` or `IndexError`.
"""

import struct
from collections.abc import Callable
from decimal import Decimal
from math import isfinite
from numbers import Integral, Real
from types import NoneType
from typing import Any

import numpy as np

PACKAGE = "org.apache.hadoop.io."


def read_vint(data: bytes, at: int) -> tuple[int, int]:
    """A number, and where it ends. One byte holds -112 to 127, or else the sign and the length."""
    first = data[at] - 256 * (data[at] > 127)
    if first >= -112:
        return first, at + 1
    end = at + vint_bytes(data[at])
    number = int.from_bytes(data[at + 1 : end])
    return ~number if first < -120 else number, end


def vint_bytes(first: int) -> int:
    return 9 - first % 8 if 128 <= first < 144 else 1


def vint(number: int) -> bytes:
    if -112 <= number <= 127:
        return number.to_bytes(1, signed=True)
    magnitude = ~number if number < 0 else number
    size = (magnitude.bit_length() + 7) // 8
    return bytes([(136 if number < 0 else 144) - size]) + magnitude.to_bytes(size)


class Writable:
    takes: tuple[type, ...]

    def read(self, data: bytes, at: int) -> tuple[Any, int]:
        """A value, and where it ends."""
        raise NotImplementedError

    def write(self, value: Any) -> bytes:
        raise NotImplementedError

    def text(self, value: Any) -> str:
        return str(value)

    def decode(self, data: bytes) -> Any:
        value, end = self.read(data, 0)
        if end != len(data):
            raise ValueError("a key or a value does not have its stated length")
        return value

    def decode_all(self, column: list[bytes]) -> list[Any]:
        return list(map(self.decode, column))


class _Null(Writable):
    takes = (NoneType,)

    def read(self, data: bytes, at: int) -> tuple[None, int]:
        return None, at

    def write(self, value: None) -> bytes:
        return b""

    def text(self, value: None) -> str:
        return "(null)"


class _Number(Writable):
    def __init__(self, code: str, *takes: type) -> None:
        self._code, self._struct, self.takes = code, struct.Struct(f">{code}"), takes

    def read(self, data: bytes, at: int) -> tuple[Any, int]:
        if (end := at + self._struct.size) > len(data):
            raise ValueError("a number is cut short")
        return self._struct.unpack_from(data, at)[0], end

    def decode_all(self, column: list[bytes]) -> list[Any]:
        if set(map(len, column)) != {self._struct.size}:
            return super().decode_all(column)
        return list(struct.unpack(f">{len(column)}{self._code}", b"".join(column)))

    def write(self, value: Any) -> bytes:
        if self._code in "fd" and isinstance(value, int) and float(value) != value:
            raise ValueError(f"a float cannot hold {value} exactly")
        try:
            return self._struct.pack(value)
        except struct.error:
            raise ValueError(f"{value} does not fit {8 * self._struct.size} bits") from None

    def text(self, value: Any) -> str:
        if not isinstance(value, float):
            return str(value).lower()
        if not isfinite(value):
            return str(Decimal(value))
        exact = np.float32(value) if self._code == "f" else value
        if not value or 1e-3 <= abs(value) < 1e7:
            return np.format_float_positional(exact, trim="0")
        return np.format_float_scientific(exact, trim="0", exp_digits=1).upper().replace("+", "")


class _VariableNumber(Writable):
    takes = (Integral,)

    def __init__(self, bits: int) -> None:
        self._bits = bits

    def read(self, data: bytes, at: int) -> tuple[int, int]:
        return read_vint(data, at)

    def write(self, value: int) -> bytes:
        if int(~value if value < 0 else value).bit_length() >= self._bits:
            raise ValueError(f"{value} does not fit {self._bits} bits")
        return vint(int(value))


class _Text(Writable):
    """Bytes that are not UTF-8 pass through, as in a text file."""

    takes = (str, bytes)

    def read(self, data: bytes, at: int) -> tuple[str, int]:
        size, at = read_vint(data, at)
        if size < 0:
            raise ValueError("a length is negative")
        return data[at : at + size].decode(errors="surrogateescape"), at + size

    def decode_all(self, column: list[bytes]) -> list[str]:
        return [
            data[1:].decode("utf-8", "surrogateescape")
            if data[0] == len(data) - 1 < 128
            else self.decode(data)
            for data in column
        ]

    def write(self, value: str | bytes) -> bytes:
        data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
        return vint(len(data)) + data


class _Bytes(Writable):
    takes = (bytes, bytearray)

    def read(self, data: bytes, at: int) -> tuple[bytes, int]:
        end = at + 4 + int.from_bytes(data[at : at + 4])
        return data[at + 4 : end], end

    def write(self, value: bytes) -> bytes:
        return len(value).to_bytes(4) + value

    def text(self, value: bytes) -> str:
        return value.hex(" ")


class _Map(Writable):
    """Each key and value follows its class's number. A map first lists its classes beyond these."""

    takes = (dict,)
    _CLASSES = {
        130: "BooleanWritable",
        131: "BytesWritable",
        132: "FloatWritable",
        133: "IntWritable",
        134: "LongWritable",
        135: "MapWritable",
        137: "NullWritable",
        139: "SortedMapWritable",
        140: "Text",
        142: "VIntWritable",
        143: "VLongWritable",
    }
    _NUMBERS = {name: number for number, name in _CLASSES.items()} | {"DoubleWritable": 1}

    def read(self, data: bytes, at: int) -> tuple[dict[Any, Any], int]:
        classes, at = dict(self._CLASSES), at + 1
        for _ in range(data[at - 1]):
            end = at + 3 + int.from_bytes(data[at + 1 : at + 3])
            classes[data[at]], at = data[at + 3 : end].decode(), end
        items, at = [], at + 4
        for _ in range(2 * int.from_bytes(data[at - 4 : at])):
            name = classes.get(data[at], f"class number {data[at] - 256}")
            item, at = writable(name).read(data, at + 1)
            items.append(item)
        if any(isinstance(key, dict) for key in items[::2]):
            raise UnknownClass("a map as a map's key")
        return dict(zip(items[::2], items[1::2], strict=True)), at

    def write(self, value: dict[Any, Any]) -> bytes:
        double = f"{PACKAGE}DoubleWritable".encode()
        data = bytearray(b"\1\1" + len(double).to_bytes(2) + double + len(value).to_bytes(4))
        for item in (item for pair in value.items() for item in pair):
            name = class_for(item)
            data += bytes([self._NUMBERS[name]]) + WRITABLES[name].write(item)
        return bytes(data)

    def text(self, value: dict[Any, Any]) -> str:
        pairs = ("=".join(WRITABLES[class_for(i)].text(i) for i in pair) for pair in value.items())
        return f"{{{', '.join(pairs)}}}"


WRITABLES: dict[str, Writable] = {
    # A value gets the first class that takes it.
    "NullWritable": _Null(),
    "BytesWritable": _Bytes(),
    "Text": _Text(),
    "BooleanWritable": _Number("?", bool, np.bool_),
    "LongWritable": _Number("q", Integral),
    "DoubleWritable": _Number("d", Real),
    "MapWritable": _Map(),
    "ByteWritable": _Number("b", Integral),
    "ShortWritable": _Number("h", Integral),
    "IntWritable": _Number("i", Integral),
    "FloatWritable": _Number("f", Real),
    "VIntWritable": _VariableNumber(32),
    "VLongWritable": _VariableNumber(64),
}
_READ_ALIKE = {
    "SortedMapWritable": "MapWritable",
    "org.apache.hadoop.hbase.io.ImmutableBytesWritable": "BytesWritable",
}


class UnknownClass(Exception):
    """A sound file holds what only its own Java class can read."""


def writable(name: str) -> Writable:
    short = name.removeprefix(PACKAGE)
    if not (found := WRITABLES.get(_READ_ALIKE.get(short, short))):
        raise UnknownClass(name)
    return found


def class_for(value: Any) -> str:
    for name, each in WRITABLES.items():
        if isinstance(value, each.takes):
            return name
    raise TypeError(f"no Writable holds a {type(value).__name__}. Convert it, or write Pairs()")


def encoder(name: str, argument: str) -> Callable[[list[Any]], list[bytes]]:
    """What writes the keys, or the values, of a file that holds one class of them."""
    own = WRITABLES[name]

    def encode(column: list[Any]) -> list[bytes]:
        for kind in set(map(type, column)):
            if not issubclass(kind, own.takes):
                raise TypeError(
                    f"the part's {argument}s are {name}, which holds no {kind.__name__}. Make them "
                    f"of one kind, or name their class with {argument}="
                )
        return list(map(own.write, column))

    return encode
