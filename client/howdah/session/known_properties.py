"""Which properties howdah reads: those that its packages' `Settings` classes declare."""

import inspect
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher, get_close_matches
from functools import cache
from importlib import import_module

from howdah_common.conf.properties import NEW_NAMES, normalize
from howdah_common.conf.settings import Settings

STREAMING_SETTINGS = "howdah_engine.streaming.settings"
SETTINGS_MODULES = (
    "howdah_engine.protocol.settings",
    "howdah_engine.formats.settings",
    STREAMING_SETTINGS,
    "howdah_jobtracker.settings",
    "howdah_tasktracker.settings",
    "howdah_blockstore.settings",
    "howdah_blockstore.webhdfs.settings",
    "howdah.launch.settings",
    "howdah.hadoop_cli.settings",
)
# Any other name is the job's own, for its tasks to read, unless it is this much like a known one.
_HADOOP_NAME = re.compile(r"(mapred|mapreduce|stream|dfs|fs|io|ipc|yarn|hadoop|howdah)\.")
_TYPO_LIKENESS = 0.9
_TYPO_LETTERS = 2
_MOST_WARNINGS = 20  # A whole site's configuration has hundreds, each slow to find a match for.
_OLD_NAMES = {new: old for old, new in NEW_NAMES.items()}


def ignored_properties(names: Iterable[str], is_streaming: bool) -> Iterator[str]:
    """Yield a warning for each property that will have no effect. `names` are new-style names."""
    modules = [m for m in SETTINGS_MODULES if is_streaming or m != STREAMING_SETTINGS]
    unread = [n for n in names if not any(_declared_form(n) in _declared(m) for m in modules)]
    of_hadoop = [n for n in unread if _HADOOP_NAME.match(n) and not n.startswith("howdah.")]
    if len(of_hadoop) > _MOST_WARNINGS:
        yield f"{len(of_hadoop)} of Hadoop's properties are ignored, such as {of_hadoop[0]}."
        unread = sorted(set(unread) - set(of_hadoop))
    for name in unread:
        label = f"{name} ({_OLD_NAMES[name]})" if name in _OLD_NAMES else name
        if name in _declared(STREAMING_SETTINGS):
            yield f"The property {label} is ignored: only Streaming jobs read it."
            continue
        known = [known for module in SETTINGS_MODULES for known in _declared(module)]
        known += [_OLD_NAMES[new] for new in known if new in _OLD_NAMES]
        known = [each for each in known if _could_mean(name, each)]
        if nearest := get_close_matches(name[:200], known, n=1, cutoff=0):
            yield f"The property {label} is ignored. The nearest that howdah knows is {nearest[0]}."
        elif _HADOOP_NAME.match(name) or name in _OLD_NAMES:
            yield f"The property {label} is ignored: howdah has no such setting."


def _could_mean(name: str, known: str) -> bool:
    """Hadoop has thousands of properties, so one of its kind is a typo only by a letter or two."""
    if name.startswith("howdah.") or name in _OLD_NAMES:
        return name not in _OLD_NAMES
    matcher = SequenceMatcher(None, name[:200], known)
    if matcher.quick_ratio() < _TYPO_LIKENESS or matcher.ratio() < _TYPO_LIKENESS:
        return False
    same = sum(block.size for block in matcher.get_matching_blocks())
    return not _HADOOP_NAME.match(name) or len(name) + len(known) - 2 * same <= _TYPO_LETTERS


def default_of(name: str) -> str | None:
    """A property's value where nothing sets it, if it has a fixed one."""
    for module in SETTINGS_MODULES:
        if isinstance(default := _declared(module).get(name), int | float | str):
            return normalize({name: default})[name]
    return None


def _declared_form(name: str) -> str:
    """The name under which a property that holds a pool's or a variable's name is declared."""
    name = re.sub(r"^(mapreduce\.(?:map|reduce)\.env)\..+", r"\1", name)
    return re.sub(r"^howdah\.pool\..+?\.(weight|min\.\w+)$", r"howdah.pool.NAME.\1", name)


@cache
def _declared(module: str) -> dict[str, object]:
    """The defaults, by property."""
    classes = inspect.getmembers(import_module(module), inspect.isclass)
    return {
        field.alias or name: field.default
        for _, declaring in classes
        if issubclass(declaring, Settings)
        for name, field in declaring.model_fields.items()
    }
