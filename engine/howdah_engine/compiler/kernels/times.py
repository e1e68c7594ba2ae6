"""Kernels for dates, times and the spans between them."""

import calendar
import operator
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from howdah_engine.compiler.applying import Result, distinct
from howdah_engine.compiler.kernels.searching import bytes_at, encoded, holds_at
from howdah_engine.compiler.values import Array, Constant, Text, Value, from_objects
from howdah_engine.compiler.zoned import Zoned
from howdah_engine.kernels.arrays import Numbers

_UNITS = {date: "M8[D]", datetime: "M8[us]", timedelta: "m8[us]"}
_SECOND, _DAY = 10**6, 86400 * 10**6
_MAX_DAYS = 4_000_000  # This spans all dates, and its microseconds are far from overflowing.
_LIMITS = np.array([datetime.min, datetime.max], "M8[us]")
# Each directive's digits, least and greatest value, and default.
_FIELDS = {"Y": (4, 1, 9999, 1900), "m": (2, 1, 12, 1), "d": (2, 1, 31, 1)}
_FIELDS |= {"H": (2, 0, 23, 0), "M": (2, 0, 59, 0), "S": (2, 0, 59, 0)}
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_FORMAT = re.compile(r"(?:%[YmdbHMS]|[-/:.,_T\[\]]| (?! ))+(%z)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d{3}|\.\d{6})?(Z|[-+]\d\d:\d\d)?)?")
_SAMPLE_LANES = 8


def field(name: str, *arguments: Value) -> Result:
    """An attribute, or a method without arguments."""
    value = arguments[0].clock if isinstance(arguments[0], Zoned) else arguments[0]
    if len(arguments) > 1 or not isinstance(value, Array) or value.kind not in _UNITS:
        return None
    data, numbers = value.data, value.data.view(np.int64)
    days = numbers if value.kind is date else numbers // _DAY
    match name:
        case "total_seconds" if value.kind is timedelta:
            return Array(numbers / _SECOND), np.abs(numbers) > 2**53
        case "days" if value.kind is timedelta:
            return Array(days)
        case "seconds" if value.kind is timedelta:
            return Array(numbers // _SECOND % 86400)
        case "year" | "month" | "day" if value.kind is not timedelta:
            months = days.view("M8[D]").astype("M8[M]")
            if name == "day":
                return Array(days - months.astype("M8[D]").view(np.int64) + 1)
            years, rest = np.divmod(months.view(np.int64), 12)
            return Array(years + 1970 if name == "year" else rest + 1)
        case "weekday" | "isoweekday" if value.kind is not timedelta:
            return Array((days + 3) % 7 + (name == "isoweekday"))
        case "hour" | "minute" | "second" if value.kind is datetime:
            size, count = {"hour": (3600, 24), "minute": (60, 60), "second": (1, 60)}[name]
            return Array(numbers // (size * _SECOND) % count)
        case "date" if value.kind is datetime:
            return Array(data.astype("M8[D]"))
    return None


def compare(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Result:
    a, b = _data_of(left), _data_of(right)
    return None if a is None or b is None or left.kind != right.kind else Array(function(a, b))


def arithmetic(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Result:
    if isinstance(left, Zoned) and isinstance(right, Zoned) and left.zone is right.zone:
        left, right = left.clock, right.clock
    a, b = _data_of(left), _data_of(right)
    if a is None or b is None:
        return None
    if function is operator.sub and left.kind is right.kind is not timedelta:
        return Array((a - b).astype("m8[us]"))
    if left.kind is datetime and right.kind is timedelta:
        return _checked(function(a, b))
    return None


def from_timestamp(is_utc: bool, *arguments: Value) -> Result:
    match arguments:
        case [Array(seconds), *rest] if seconds.dtype == int:
            value, is_odd = _checked((seconds.clip(-(2**40), 2**40) * _SECOND).view("M8[us]"))
            is_odd |= seconds < 0  # Some systems refuse these.
            match rest:
                case [] if is_utc or (time.tzname == ("UTC", "UTC") and not time.timezone):
                    return value, is_odd
                case [Constant(zone)] if zone is UTC and not is_utc:
                    return Zoned(value, UTC), is_odd
    return None


def formatted(*arguments: Value) -> Result:
    """`strftime`. Many times look the same in a coarse format, so Python formats only a few."""
    match arguments:
        case [Array() | Zoned() as value, Constant(str(form))] if form.isascii():
            clock = value.clock if isinstance(value, Zoned) else value
            used = set(re.findall("%(.?)", form, re.DOTALL))
            if clock.kind is datetime and used <= set("YymdjaAbBUWwuHIpM") and form.isprintable():
                unit = "m" if "M" in used else "h" if used & set("HIp") else "D"
                coarse = Array(clock.data.astype(f"M8[{unit}]").astype("M8[us]"))
                firsts, codes = distinct([coarse], len(coarse))
                texts = [each.strftime(form) for each in coarse.take(firsts).objects()]
                return from_objects(texts).take(codes)
    return None


def strptime(*arguments: Value) -> Result:
    match arguments:
        case [Text() as text, Constant(str(form))] if found := _FORMAT.fullmatch(form):
            used = re.findall("%(.)", form.replace("%b", "%m"))
            if len(set(used)) < len(used) or "Y" not in used:
                return None
            if "%b" in form and calendar.month_abbr[1:] != _MONTHS:
                return None
            if not found[1]:
                return _parsed(text, form, "")
            for sample in _samples(text):
                with suppress(ValueError):
                    zone = datetime.strptime(sample, form).tzinfo
                    if zone and re.fullmatch(r"[-+]\d{4}", sample[-5:]):
                        clock, is_odd = _parsed(text, form[:-2], sample[-5:])
                        return Zoned(clock, zone), is_odd
    return None


def from_iso(kind: type[date], *arguments: Value) -> Result:
    """Lanes are odd unless they are written as the first good one is."""
    if len(arguments) > 1 or not isinstance(text := arguments[0], Text):
        return None
    for sample in _samples(text):
        if (found := _ISO.fullmatch(sample)) and not (kind is date and found[1]):
            with suppress(ValueError):
                zone = getattr(kind.fromisoformat(sample), "tzinfo", None)
                form = "%Y-%m-%d" + (f"{found[1]}%H:%M:%S" if found[1] else "")
                form += f".%{len(found[2]) - 1}" if found[2] else ""
                clock, is_odd = _parsed(text, form, found[3] or "")
                value = Array(clock.data.astype("M8[D]")) if kind is date else clock
                return Zoned(value, zone) if zone else value, is_odd
    return None


def _samples(text: Text) -> list[str]:
    return text.take(np.arange(min(len(text), _SAMPLE_LANES))).objects()


def _parsed(text: Text, form: str, ending: str) -> tuple[Array, Numbers]:
    """Read fields of full width. In `form`, %3 and %6 are so many digits of a second."""
    is_good = holds_at(text, text.ends - len(encoded(ending)), encoded(ending))
    found: dict[str, Any] = {name: default for name, (*_, default) in _FIELDS.items()}
    at, micros = 0, np.zeros(len(text), np.int64)
    for name, literal in re.findall("%(.)|(.)", form):
        width = 1 if literal else 3 if name == "b" else int(_FIELDS.get(name, [name])[0])
        cells = [bytes_at(text, text.starts + place) for place in range(at, at + width)]
        at += width
        if literal:
            is_good &= cells[0] == ord(literal)
            continue
        number = np.zeros(len(text), np.int64)
        for cell in cells:
            number = number * 256 + cell if name == "b" else number * 10 + (cell - 48)
            is_good &= name == "b" or cell - 48 < 10
        if name == "b":
            codes = [int.from_bytes(month.encode()) for month in _MONTHS]
            name, number = "m", sum(n * (number == code) for n, code in enumerate(codes, 1))  # type: ignore[assignment]
        if name in _FIELDS:
            found[name] = number.clip(*_FIELDS[name][1:3])
            is_good &= found[name] == number
        else:
            micros = number * 10 ** (6 - width)
    months = (found["Y"] - 1970) * 12 + found["m"] - 1
    first, end = ((months + n).view("M8[M]").astype("M8[D]").view(np.int64) for n in (0, 1))
    days = first + found["d"] - 1
    is_good &= (days < end) & (text.sizes == at + len(encoded(ending)))
    micros += ((found["H"] * 60 + found["M"]) * 60 + found["S"]) * _SECOND
    return Array((days * _DAY + micros).view("M8[us]")), ~is_good


def _data_of(value: Value) -> Any:
    match value:
        case Array(data) if value.kind in _UNITS:
            return data
        case Constant(timedelta() as span) if abs(span.days) > _MAX_DAYS:
            return None
        case Constant(moment) if value.kind in _UNITS and not getattr(moment, "tzinfo", None):
            return np.array(moment, _UNITS[value.kind])
    return None


def _checked(times: Numbers) -> tuple[Array, Numbers]:
    return Array(times), (times < _LIMITS[0]) | (times > _LIMITS[1])
