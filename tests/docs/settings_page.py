"""Writes docs/settings.md from the `Settings` classes: `python -m tests.docs.settings_page`."""

import inspect
from enum import Enum
from importlib import import_module

from howdah.session.known_properties import SETTINGS_MODULES
from howdah_common.conf.properties import NEW_NAMES
from howdah_common.conf.settings import Settings
from tests.docs.pages import ROOT

PAGE = ROOT / "docs/settings.md"
TITLES = {
    "howdah_engine.protocol.settings": "Tasks",
    "howdah_engine.formats.settings": "Splits and formats",
    "howdah_engine.streaming.settings": "Streaming",
    "howdah_jobtracker.settings": "Jobs and the JobTracker",
    "howdah_tasktracker.settings": "Attempts and the TaskTracker",
    "howdah_blockstore.settings": "The block store",
    "howdah_blockstore.webhdfs.settings": "WebHDFS",
    "howdah.launch.settings": "Daemons and borrowed workers",
    "howdah.hadoop_cli.settings": "Hadoop's commands",
}
INTRODUCTION = """\
# Settings

Set a property with `-D name=value` on a command, or with `Job(conf={...})`. For a job, the command
line overrides the job file, which overrides what the cluster was started with. A daemon reads its
own at its start. Hadoop's old names, in brackets, work too. Sizes take `k`, `m` and `g`, and times
take `ms`, `s`, `m`, `h` and `d`. A value may hold `${property}`, `${env.NAME}` or
`${env.NAME:-default}`. An empty number is not set. A Hadoop property that howdah ignores is
reported once.

This page is generated from the code.
"""


def render():
    old_names = {new: old for old, new in NEW_NAMES.items()}
    lines, seen = [INTRODUCTION], set()
    for module in SETTINGS_MODULES:
        lines += [f"## {TITLES[module]}", "", "| Property | Default | Meaning |", "|---|---|---|"]
        for field in sorted(_fields(module), key=lambda field: field.alias):
            if field.alias not in seen:
                seen.add(field.alias)
                old = f" (`{old_names[field.alias]}`)" if field.alias in old_names else ""
                meaning = field.description.replace("|", "\\|")
                lines.append(f"| `{field.alias}`{old} | {_shown(field.default)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def _fields(module):
    for _, declaring in inspect.getmembers(import_module(module), inspect.isclass):
        if issubclass(declaring, Settings):
            yield from (field for field in declaring.model_fields.values() if field.alias)


def _shown(default):
    if default in (None, "", (), [], {}):
        return ""
    if isinstance(default, bool):
        return f"`{str(default).lower()}`"
    return (
        "tab" if default == "\t" else f"`{default.value if isinstance(default, Enum) else default}`"
    )


if __name__ == "__main__":
    PAGE.write_text(render())
