"""Fingerprints a job's map side and its reduce side, in the plan attempt."""

import re
import sys
from collections.abc import Callable, Iterable
from functools import partial

from howdah_engine.fingerprint import surroundings
from howdah_engine.fingerprint.digests import content_of, digest_of
from howdah_engine.fingerprint.reach import JobCode, Reach, files_in
from howdah_engine.folds import is_fold
from howdah_engine.formats import Pairs
from howdah_engine.formats.reading.format import FilelessInput, Generated
from howdah_engine.job import Definition
from howdah_engine.jobcode.loading import shipped_with
from howdah_engine.joins import ByColumn
from howdah_engine.protocol.fingerprints import Fingerprint
from howdah_engine.protocol.messages import Plan
from howdah_engine.protocol.package import FILES, PackageManifest
from howdah_engine.runtime.context import Context

# What these read, and the programs that they start, no attempt can note.
_UNSEEN_READERS = frozenset({"subprocess", "ctypes", "dbm"})
_ATTACH = re.compile(r"\battach\b", re.IGNORECASE)


class Sides:
    def __init__(self, context: Context) -> None:
        """Make it before the plan, whose sampling runs the mapper, which may change globals."""
        try:
            self._map, self._reduce, self._output = _sides(context)
        except Exception as error:  # noqa: BLE001 - a user's object may raise anything.
            doubt = f"the job holds something that cannot be compared ({type(error).__name__})"
            self._map = self._reduce = self._output = Fingerprint(doubt=doubt)

    def of(self, plan: Plan) -> tuple[Fingerprint, Fingerprint]:
        shuffle = {
            "the number of reducers": str(plan.reducers),
            "the ranges": digest_of(plan.shared),
            "what the reducer folds": digest_of(plan.combining and plan.combining.pack()),
        }
        types = {"the input's schema": digest_of(plan.input_types)}
        return (
            _joined(self._map, Fingerprint(rest=shuffle), *[self._output] * (not plan.reducers)),
            _joined(self._reduce, Fingerprint(rest=shuffle | types), self._output),
        )


def _sides(context: Context) -> tuple[Fingerprint, Fingerprint, Fingerprint]:
    """The third is what writing the output adds, to whichever side does that."""
    package, conf = context.host.package_folder, context.assignment.conf
    manifest = PackageManifest.read(package)
    files = {str(path.relative_to(package / FILES)): path for path in files_in(package / FILES)}
    pins = manifest.libraries
    common = {
        "howdah or Python": surroundings.howdah_and_python(),
        "the installed libraries": surroundings.installed_libraries(),
        "the locale or time zone": surroundings.locale_and_zone(),
        "the requirements": digest_of(pins and (pins.lines, pins.wheels)),
        "the job's variables": digest_of(sorted(manifest.variables.items())),
    }
    if manifest.streaming:
        # Python jobs do not pay for importing Streaming.
        from howdah_engine.fingerprint.commands import command_sides

        maps, reduces, output = *command_sides(manifest.streaming, files), Fingerprint()
    else:
        code = JobCode(package, manifest.entry, shipped_with(context.job))
        files |= {str(path.relative_to(package)): path for path in code.other_files}
        common["the side files"] = digest_of([(n, content_of(path)) for n, path in files.items()])
        maps, reduces, output = _python_sides(context, code, manifest)

    def rest(other_side: str) -> Fingerprint:
        settings = surroundings.settings_of(context.host.node_conf | conf, other_side)
        return Fingerprint(rest=common | {"the settings": digest_of(settings)})

    return _joined(maps, rest("reduce")), _joined(reduces, rest("map")), output


def _python_sides(
    context: Context, code: JobCode, manifest: PackageManifest
) -> tuple[Fingerprint, Fingerprint, Fingerprint]:
    definition, job = context.definition, context.job
    inputs = range(len(definition.inputs) if _has_overrides(definition) else 1)
    formats = [definition.input_format(index) for index in inputs]
    combiner = job.reducer if job.combiner is None and is_fold(job.reducer) else job.combiner
    common, maps, reduces, output = (_Parts(code) for _ in range(4))

    common.add("the parameters", context.task.params)
    common.add("the named outputs", job.outputs)
    if definition.joined:  # These are no code, so `--keep-finished` does not cover them.
        keys = [i.mapper.key if isinstance(i.mapper, ByColumn) else None for i in definition.inputs]
        common.add("the join's inputs or keys", ([each.name for each in definition.inputs], keys))
    common.add("the process settings", surroundings.process_settings(code.shipped.settings or {}))
    common.add_code("the modules' top-level code", lambda reach: reach.effects())
    libraries = sorted((code.shipped.libraries or {}).items())
    common.add_code("the libraries' settings", lambda _: [(n, *s[:3]) for n, s in libraries])

    maps.add("the input format", formats)
    maps.add("the order", job.total_order)
    # Raising the limit is a fix like any other, which changes nothing for records that passed.
    maps.add_code("skip_bad_records", lambda _: [job.skip_bad_records])
    maps.add_code("the mapper", lambda _: [definition.mapper(index) for index in inputs])
    maps.add_code(
        "the combiner", lambda _: [combiner, job.order_values_by and is_fold(job.reducer)]
    )
    maps.add_code("the partitioner", lambda _: [job.partitioner])
    maps.add_code("order_values_by", lambda _: [job.order_values_by])
    if any(isinstance(each, Pairs) for each in formats):
        maps.add_code("the job's classes", partial(Reach.classes, left_out=[job.reducer]))
    reduces.add_code("the reducer", lambda _: [job.reducer])
    output.add("the output format", job.output_format)

    values = [*context.assignment.conf.values(), *filter(None, manifest.variables.values())]
    finish = partial(_finished, code, values)
    is_live = any(isinstance(f, FilelessInput) and not isinstance(f, Generated) for f in formats)
    doubt = Fingerprint(doubt="an input that is not a file may have changed" * is_live)
    return (
        _joined(finish([common, maps]), doubt),
        finish([common, reduces]),
        finish([output]),
    )


def _has_overrides(definition: Definition) -> bool:
    """If it has none, a further input leaves the other inputs' maps as they are."""
    return any(each.mapper is not None or each.format or each.name for each in definition.inputs)


class _Parts:
    def __init__(self, code: JobCode) -> None:
        self._job_code = code
        self.code: dict[str, str] = {}
        self.rest: dict[str, str] = {}
        self.reaches: list[Reach] = []

    def add(self, name: str, value: object) -> None:
        self.reaches.append(reach := Reach(self._job_code))
        self.rest[name] = reach.of(value)

    def add_code(self, name: str, items: Callable[[Reach], Iterable[object]]) -> None:
        self.reaches.append(reach := Reach(self._job_code))
        self.code[name] = reach.of(*items(reach))


def _finished(code: JobCode, values: list[str], parts: list[_Parts]) -> Fingerprint:
    """Add what the parts may reach in ways that their descriptions do not show."""
    more, reaches = _Parts(code), [reach for each in parts for reach in each.reaches]
    if any(reach.is_unbounded for reach in reaches):
        more.add_code("code that it may reach by name", Reach.everything)
    reaches += more.reaches
    libraries = {name for reach in reaches for name in reach.libraries}
    libraries = {name for name in libraries if not surroundings.is_howdahs_module(name)}
    texts = [text for reach in reaches for text in reach.texts]
    if libraries - (sys.stdlib_module_names - _UNSEEN_READERS) - {"numpy"}:
        more.rest |= surroundings.named_files([*texts, *values])
    # Python announces the database that SQLite opens, but none that a statement adds.
    attaches = bool(libraries & {"sqlite3", "_sqlite3"}) and any(map(_ATTACH.search, texts))
    doubt = Fingerprint(doubt="a database that it attaches may have changed" * attaches)
    return _joined(doubt, *(Fingerprint(code=p.code, rest=p.rest) for p in (*parts, more)))


def _joined(*prints: Fingerprint) -> Fingerprint:
    def merged(all_parts: Iterable[dict[str, str]]) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, digest in (item for parts in all_parts for item in parts.items()):
            found[name] = digest_of(found[name], digest) if name in found else digest
        return found

    return Fingerprint(
        code=merged(each.code for each in prints),
        rest=merged(each.rest for each in prints),
        doubt=max(each.doubt for each in prints),
        by_position=any(each.by_position for each in prints),
    )
