"""The installed distributions that howdah itself needs."""

from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution

from packaging.requirements import Requirement

from howdah_common.libraries.installed import BASE_FOLDERS, distributions, name_of


def howdah_distribution() -> Distribution:
    return Distribution.from_name("howdah")


def needs_of(distribution: Distribution, extra: str = "") -> Iterator[Requirement]:
    """What it needs on this platform, with that extra."""
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            yield requirement


def installed_extras() -> list[str]:
    howdah, present = howdah_distribution(), distributions(BASE_FOLDERS)
    return [
        extra
        for extra in howdah.metadata.get_all("Provides-Extra", [])
        if all(name_of(need.name) in present for need in needs_of(howdah, extra))
    ]


def own_dependencies(without_extras: Iterable[str] = ()) -> dict[str, Distribution]:
    """By name, all that howdah and its installed extras need, directly or not."""
    present, howdah = distributions(BASE_FOLDERS), howdah_distribution()
    extras = {"", *installed_extras()} - set(without_extras)
    pending = [need for extra in extras for need in needs_of(howdah, extra)]
    found: dict[str, Distribution] = {}
    seen = set()
    while pending:
        need = pending.pop()
        name = name_of(need.name)
        for extra in ("", *need.extras):
            if name in present and name != "howdah" and (name, extra) not in seen:
                seen.add((name, extra))
                found[name] = Distribution.at(present[name])
                pending += needs_of(found[name], extra)
    return found
