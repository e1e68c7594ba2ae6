"""Short record jobs in the styles of tutorials, courses and log or table analysis.

They were written before the compiler, with no thought for it, and are not to be tuned to it.
A job's name starts with that of its input in `generators`: `log_browsers` reads `log`.
"""

import importlib
import pkgutil
from typing import NamedTuple

from howdah import Job


class EverydayJob(NamedTuple):
    name: str
    input: str
    module: str
    job: Job


def everyday_jobs() -> list[EverydayJob]:
    return [
        EverydayJob(name, name.partition("_")[0], module.name, job)
        for module in pkgutil.iter_modules(__path__)
        if not module.name.startswith("_")
        for name, job in vars(importlib.import_module(f"{__name__}.{module.name}")).items()
        if isinstance(job, Job)
    ]
