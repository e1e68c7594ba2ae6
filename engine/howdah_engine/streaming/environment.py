"""A command's environment: the tracker's, every property under both its names, then `-cmdenv`."""

import os
import re

from howdah_common.conf.properties import NEW_NAMES
from howdah_common.conf.references import expand_variables
from howdah_common.fs.filesystem import FileSystem
from howdah_common.fs.urls import is_url
from howdah_engine.protocol.errors import JobMistake, on_local_disk
from howdah_engine.runtime.context import Context
from howdah_engine.streaming.config import StreamingConfig

# Linux starts no program that has a variable of 128 KiB.
MAX_VARIABLE_BYTES = 120 << 10


def uri(scheme: str, path: str) -> str:
    if is_url(path):
        return path
    return f"file:{path}" if scheme == "file" else f"{scheme}://{path}"


def command_environment(context: Context, config: StreamingConfig) -> dict[str, str]:
    temporary = context.host.scratch_folder / "tmp"
    with on_local_disk(temporary):
        temporary.mkdir(exist_ok=True)
    properties = {
        **expand_variables(context.task.conf),
        **_places(context, context.host.fs),
        "mapreduce.job.local.dir": str(temporary),
    }
    properties |= {old: properties[new] for old, new in NEW_NAMES.items() if new in properties}
    limit = config.settings.variable_limit
    variables = {}
    for name, whole in properties.items():
        value = whole if limit < 0 else whole[:limit]
        if "\0" in value or len(os.fsencode(name + value)) > MAX_VARIABLE_BYTES:
            if name in context.assignment.conf:  # A command would take it for unset.
                raise JobMistake(
                    f"The property {name} does not fit in an environment variable: it has over "
                    f"{MAX_VARIABLE_BYTES >> 10} KiB, or a NUL. Ship it as a file, with -files. If "
                    "no command reads it, set stream.jobconf.truncate.limit=20000."
                )
            context.warn(
                f"Commands were not given {name}, which does not fit in an environment variable."
            )
        else:
            variables[re.sub(r"[^A-Za-z0-9]", "_", name)] = value
    return {**os.environ, **variables, "TMPDIR": str(temporary), **config.spec.environment}


def _places(context: Context, fs: FileSystem) -> dict[str, str]:
    assignment = context.assignment
    inputs = ",".join(uri(fs.scheme, path) for path in assignment.inputs)
    places = {
        "mapreduce.input.fileinputformat.inputdir": inputs,
        "mapreduce.output.fileoutputformat.outputdir": uri(fs.scheme, assignment.output),
        "mapreduce.task.output.dir": uri(fs.scheme, assignment.attempt_output),
    }
    if piece := context.input.piece:
        is_hadoops = isinstance(piece.detail, tuple)
        start, length = piece.detail if is_hadoops else (piece.start, piece.size_bytes)
        places["mapreduce.map.input.file"] = uri(fs.scheme, piece.path)
        places["mapreduce.map.input.start"] = str(start)
        places["mapreduce.map.input.length"] = str(length)
    return places
