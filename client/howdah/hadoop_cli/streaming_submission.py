"""Turns Streaming's options into a submission: its description, its properties and its files."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import IO

from howdah.address import CLUSTER_VARIABLE
from howdah.hadoop_cli.settings import CommandSettings
from howdah.hadoop_cli.streaming_options import StreamingOptions
from howdah.paths import locate
from howdah.session.backends import LastingCluster
from howdah.session.going_on import resume_of
from howdah.session.submitter import Session, Submission
from howdah_common.errors import PathNotFound
from howdah_common.fs.copying import download
from howdah_engine.protocol.package import STREAMING_JOB_NAME, SideFile, StreamingSpec
from howdah_engine.protocol.resuming import digest
from howdah_engine.streaming.classes import SOURCES, Source
from howdah_engine.streaming.config import StreamingConfig, write_streaming_package
from howdah_engine.streaming.scripts import split_command

ROLES = ("mapper", "combiner", "reducer")


class SideFileNotFound(PathNotFound):
    pass


def submission_of(options: StreamingOptions, session: Session) -> Submission:
    settings = CommandSettings.from_conf(options.conf)
    conf = dict(options.conf)
    spec = StreamingSpec(
        **{role: options.values.get(f"-{role}", "") for role in ROLES},
        input_format=options.values.get("-inputformat", ""),
        output_format=options.values.get("-outputformat", ""),
        partitioner=options.values.get("-partitioner", ""),
        environment=_for_hadoop_commands(session) | options.environment,
        lazy_output="-lazyOutput" in options.values,
    )
    StreamingConfig(spec, conf)  # A wrong call is told before a wrong path.
    session.libraries.give_every_job(list(map(Path, options.requirements)))

    def write_package(file: IO[bytes]) -> None:
        with tempfile.TemporaryDirectory(prefix="howdah-") as downloads:
            find = partial(_side_file, session, downloads)
            for typed in options.libjars:
                find(typed)
            side_files = [
                *(find(typed) for typed in dict.fromkeys(options.files)),
                *(find(typed, is_archive=True) for typed in dict.fromkeys(options.archives)),
            ]
            commands = {role: _by_shipped_name(getattr(spec, role), side_files) for role in ROLES}
            if not isinstance(session.backend, LastingCluster):
                commands = {role: _with_files_at_hand(commands[role], side_files) for role in ROLES}
            shipped = spec.model_copy(update=commands)
            write_streaming_package(file, shipped, conf, side_files, session.libraries.of_job())

    name = settings.job_name or STREAMING_JOB_NAME
    resume = resume_of("-resume" in options.values, "-keep-finished" in options.values)
    # Most Streaming jobs share one name, so their outputs tell them apart.
    family = digest(name, settings.job_name or session.locate(options.output).path)
    reads_log = SOURCES.get(spec.input_format.rpartition(".")[2].strip()) is Source.DELTA
    return Submission(
        write_package,
        options.inputs,
        options.output,
        name,
        conf=conf,
        resume=resume,
        family=family,
        logged=range(len(options.inputs) * reads_log),
    )


def _for_hadoop_commands(session: Session) -> dict[str, str]:
    """Let a task run `hadoop fs`. It gets no token: only the owner can read a cluster's folder."""
    if not isinstance(session.backend, LastingCluster):
        return {CLUSTER_VARIABLE: ""}
    cluster = session.address.folder or session.address.url
    return {CLUSTER_VARIABLE: str(cluster), "HADOOP_USER_NAME": session.user}


def _side_file(session: Session, downloads: str, typed: str, is_archive: bool = False) -> SideFile:
    """Find `path` or `path#name`. A path with no scheme is local, even if a cluster is set."""
    for text, name in ((typed, ""), typed.rpartition("#")[::2]):
        if not text:
            continue
        place = session.locate(text) if ":/" in text else locate(text, session.user, False)
        source = Path(place.path)
        if not place.is_local and (found := session.fs.find(place.path)):
            source = download(session.fs, found, Path(tempfile.mkdtemp(dir=downloads)))
        elif not (place.is_local and source.exists()):
            continue
        return SideFile(source, name or source.name, is_archive)
    raise SideFileNotFound(f"File {typed} does not exist.")


def _by_shipped_name(command: str, side_files: list[SideFile]) -> str:
    """A command that starts with a shipped file's local path runs the shipped copy."""
    program, space, arguments = command.partition(" ")
    if "/" in program:
        for side_file in side_files:
            if os.path.realpath(program) == os.path.realpath(side_file.source):
                return side_file.name + space + arguments
    return command


def _with_files_at_hand(command: str, side_files: list[SideFile]) -> str:
    """Hadoop's standalone mode runs commands in the current folder, so people ship nothing.

    A file of this folder that the command names joins `side_files`. One further off is named by
    its absolute path.
    """
    words = split_command(command)
    for index, path in enumerate(map(Path, words)):
        is_near = os.path.isfile(path) and not path.is_absolute()
        if is_near and all(side_file.name != path.parts[0] for side_file in side_files):
            if len(path.parts) == 1:
                side_files.append(SideFile(path.absolute(), path.name))
            else:
                words[index] = str(path.absolute())
                command = " ".join(f'"{word}"' if "'" in word else f"'{word}'" for word in words)
    return command
