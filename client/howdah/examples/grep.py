"""Keeps the lines that match: howdah run examples:grep IN... OUT --param pattern=REGEX"""

import re

from howdah import Job, task


class Mapper:
    def __init__(self) -> None:
        if "pattern" not in task.params:
            raise ValueError("Say what to look for, with --param pattern=REGEX")
        self.search = re.compile(task.params["pattern"]).search

    def __call__(self, line: str) -> tuple[str, None] | None:
        return (line, None) if self.search(line) else None


job = Job(mapper=Mapper)
