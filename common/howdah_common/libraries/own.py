"""The installed distributions that howdah itself needs, or that a job asks for."""

from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution

from packaging.requirements import InvalidRequirement, Requirement

from howdah_common.libraries.installed import BASE_FOLDERS, distributions, name_of


def howdah_distribution() -> Distribution:
    return Distribution.from_name("howdah")


def needs_of(distribution: Distribution, extra: str = "") -> list[Requirement]:
    """What it needs on this platform, with that extra."""
    return _for_this_platform(distribution.requires or (), extra)


def installed_extras() -> list[str]:
    howdah, present = howdah_distribution(), distributions(BASE_FOLDERS)
    return [
        extra
        for extra in howdah.metadata.get_all("Provides-Extra", [])
        if all(name_of(need.name) in present for need in needs_of(howdah, extra))
    ]


def own_dependencies(without_extras: Iterable[str] = ()) -> dict[str, Distribution]:
    """By name, all that howdah and its installed extras need, directly or not."""
    howdah, extras = howdah_distribution(), {"", *installed_extras()} - set(without_extras)
    needs = [need for extra in extras for need in needs_of(howdah, extra)]
    found = {name_of(need.name): each for need, each in _all_needed(needs) if each}
    found.pop("howdah", None)
    return found


def installed_pins(lines: list[str]) -> list[str] | None:
    """Pin the listed libraries as they are installed, if that meets the list and all they need."""
    try:
        needs = _for_this_platform(lines)
        found = list(_all_needed(needs))
    except InvalidRequirement:  # It has hashes or is a bare URL, or uv will say what is wrong.
        return None
    if any(n.url or not (d and n.specifier.contains(d.version, True)) for n, d in found):
        return None
    pins = {f"{name_of(n.name)}=={d.version}" for n, d in found if d and n in needs}
    return sorted(pin for pin in pins if name_of(pin) != "howdah")


def _for_this_platform(lines: Iterable[str], extra: str = "") -> list[Requirement]:
    needs = map(Requirement, lines)
    return [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]


def _all_needed(needs: list[Requirement]) -> Iterator[tuple[Requirement, Distribution | None]]:
    """Each need, direct or not, with what is installed under its name."""
    present, pending, seen = distributions(BASE_FOLDERS), list(needs), set()
    while pending:
        need = pending.pop()
        info = present.get(name_of(need.name))
        found = Distribution.at(info) if info else None
        yield need, found
        for extra in ("", *need.extras):
            if found and (info, extra) not in seen:
                seen.add((info, extra))
                pending += needs_of(found, extra)
