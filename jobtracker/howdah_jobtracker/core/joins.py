"""Finds a join that can match nothing. Only the JobTracker hears of the keys of all its maps."""

from collections import defaultdict
from itertools import combinations

from howdah_engine.protocol.messages import ANY_KIND
from howdah_jobtracker.core import attempts
from howdah_jobtracker.core.model import Job


def mismatch(job: Job) -> str | None:
    """The error of a job whose maps are done, if two of its named inputs share no kind of key."""
    kinds: dict[str, set[str]] = defaultdict(set)
    for winner in filter(None, (task.winner for task in job.maps.tasks)):
        if not (found := attempts.outcome_of(winner).key_kinds):
            return None  # The job is no join.
        for name, own in found.items():
            kinds[name].update(own)
    known = {name: own for name, own in kinds.items() if own and ANY_KIND not in own}
    for one, other in combinations(known, 2):
        if known[one].isdisjoint(known[other]):
            first, second = (" or ".join(sorted(known[name])) for name in (one, other))
            return (
                f"The inputs {one!r} and {other!r} cannot be joined: the kind of key is {first} in "
                f"{one!r}, but {second} in {other!r}. Give a CSV column its type with types=, as "
                'in Csv(types={"id": int}), or convert the keys in a mapper=.'
            )
    return None
