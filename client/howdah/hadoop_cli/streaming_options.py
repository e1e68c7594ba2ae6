"""The command line of Hadoop Streaming."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from howdah.hadoop_cli.generic_options import check_file_system, parse_generic_options
from howdah.launch.borrowed.loan import Loan, loan_of
from howdah_common.conf.properties import Conf, split_assignment
from howdah_common.conf.references import expand_variables
from howdah_common.errors import UsageError

USAGE = """\
Usage: howdah streaming [GENERIC OPTIONS] -input PATH... -output DIR [OPTIONS]

Runs commands as the mapper and the reducer: they read lines on stdin and write
key<TAB>value lines on stdout. With no HOWDAH_CLUSTER set, paths are local files.

Generic options, which come first:
  -D name=value          A property, by its old or new name.
  -conf FILE             Properties from an XML file.
  -fs local              Use local files, even with a cluster set.
  -files A,B#name        Files and folders for the tasks' working folder.
  -archives A.tgz#dir    Archives to unpack there.

Options:
  -input PATH...         Files, folders or globs. It may repeat.
  -output DIR            It must not exist.
  -mapper COMMAND        No shell runs it. For pipes, write: sh -c "a | b"
  -combiner COMMAND
  -reducer COMMAND       Or `aggregate`, or NONE for a map-only job.
  -numReduceTasks N      The default is 1.
  -file PATH...          Like -files. So are -cacheFile and -cacheArchive, with #name.
  -cmdenv NAME=VALUE     A variable for the commands.
  -inputformat CLASS     TextInputFormat, KeyValueTextInputFormat or NLineInputFormat.
  -outputformat CLASS    TextOutputFormat or NullOutputFormat.
  -partitioner CLASS     HashPartitioner or KeyFieldBasedPartitioner.
  -io keyonlytext        Lines are keys, with no value and no tab.
  -lazyOutput            Make no empty part files.
  -background            Leave the job running on the cluster.
  -verbose               Print the job's properties.
  --requirements FILE    Python libraries for the commands, listed as for pip.
  --resume               Reuse kept work that is still valid, and keep this run's.
  --keep-finished        Resume, also with tasks that earlier commands finished.

Borrowed machines, anywhere on the line:
  --on SYSTEM            slurm, ray, spark or spark://HOST:PORT.
  --workers N            How many workers to borrow.
  --worker-option N=V    What to ask that system for, as in partition=short. It may repeat.

Example:
  howdah streaming -files map.py,reduce.py -input books -output counts \\
      -mapper map.py -reducer reduce.py

The exit status is 0, or 1 for a wrong call or a failed job, 2 for a missing side file, 5 if
the job cannot be launched, and 6 if interrupted."""

HELP_FLAGS = ("-help", "-info", "-h", "--help")
_FLAGS = (
    "-resume",
    "-keep-finished",
    "-lazyOutput",
    "-background",
    "-verbose",
    "-debug",
    *HELP_FLAGS,
)
_LISTS = ("-input", "-file")
_REPEATED = (
    "-cmdenv",
    "-jobconf",
    "-cacheFile",
    "-cacheArchive",
    "-additionalconfspec",
    "-requirements",
)
_SINGLE = (
    *("-output", "-mapper", "-combiner", "-reducer", "-numReduceTasks", "-inputformat"),
    *("-outputformat", "-partitioner", "-io", "-inputreader", "-dfs", "-mapdebug", "-reducedebug"),
)
_KNOWN = (*_FLAGS, *_LISTS, *_REPEATED, *_SINGLE)
_GENERIC = re.compile(r"-D.*|-(conf|fs|jt|files|archives|libjars)", re.DOTALL)
_OLD_GENERIC = {"-jobconf": "-D", "-dfs": "-fs", "-additionalconfspec": "-conf"}
_STREAMS = ("map.input", "map.output", "reduce.input", "reduce.output")
_LOAN_OPTION = re.compile(r"--?(on|workers|worker-option)(?:=(.+))?", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)


@dataclass(frozen=True)
class StreamingOptions:
    conf: Conf
    inputs: list[str]
    output: str
    values: dict[str, str]  # By option, such as "-mapper". A flag has the value "".
    environment: dict[str, str]
    files: list[str]  # As typed, with any `#name`.
    archives: list[str]
    libjars: list[str]
    requirements: list[str]
    warnings: list[str]
    loan: Loan | None


def parse_streaming_options(args: Sequence[str]) -> StreamingOptions | None:
    """Return None if the user asks for help."""
    args, loan = _take_loan(args)
    rest = parse_generic_options(args).rest
    given = _read_words(rest)
    if any(flag in given for flag in HELP_FLAGS):
        return None
    for option in ("-input", "-output"):
        if not any(given[option]):
            raise UsageError(f"Required argument: {option} <name>")
    if given["-inputreader"]:
        raise UsageError(
            f"-inputreader {given['-inputreader'][0]} is not supported. To cut records at a tag, "
            "pass -D textinputformat.record.delimiter='</page>'."
        )
    old_forms = [
        word for old, new in _OLD_GENERIC.items() for value in given[old] for word in (new, value)
    ]
    generic = parse_generic_options([*args[: len(args) - len(rest)], *old_forms])
    check_file_system(generic)
    values = {option: given[option][0] for option in (*_SINGLE, *_FLAGS) if given[option]}
    warnings = generic.warnings + [
        f"{option} is given more than once. As in Hadoop, the first counts."
        for option in _SINGLE
        if len(set(given[option])) > 1
    ]
    warnings += (
        f"{option} is ignored. A failed attempt's stderr is in its report and its log."
        for option in ("-mapdebug", "-reducedebug")
        if option in values
    )
    if generic.libjars:
        warnings.append(f"-libjars {','.join(generic.libjars)} is ignored: howdah runs no Java.")
    return StreamingOptions(
        conf=expand_variables(generic.conf | _conf_of(values)),
        inputs=[path for text in given["-input"] for path in _split_paths(text)],
        output=values["-output"],
        values=values,
        environment=dict(pair for text in given["-cmdenv"] for pair in _variables(text)),
        files=[*generic.files, *given["-file"], *_named(given, "-cacheFile")],
        archives=[*generic.archives, *_named(given, "-cacheArchive")],
        libjars=generic.libjars,
        requirements=given["-requirements"],
        warnings=warnings,
        loan=loan,
    )


def _take_loan(args: Sequence[str]) -> tuple[list[str], Loan | None]:
    """These options are not Hadoop's, so its rule on their order does not hold for them."""
    given: defaultdict[str, list[str]] = defaultdict(list)
    words, others = iter(args), []
    for word in words:
        if not (found := _LOAN_OPTION.fullmatch(word)):
            others.append(word)
        elif (value := found[2] or next(words, None)) is None:
            raise UsageError(f"Missing argument for option: {found[1]}")
        else:
            given[found[1]].append(value)
    on, count = (given[name][-1] if given[name] else None for name in ("on", "workers"))
    if count is not None and not count.isdecimal():
        raise UsageError(f"--workers takes a number from 1 up, not {count!r}.")
    return others, loan_of(on, None if count is None else int(count), given["worker-option"])


def _read_words(words: Sequence[str]) -> defaultdict[str, list[str]]:
    given: defaultdict[str, list[str]] = defaultdict(list)
    remaining, taking_more = iter(words), None
    for word in remaining:
        option = word[1:] if word.startswith("--") else word
        if option in _KNOWN:
            value = "" if option in _FLAGS else next(remaining, None)
            if value is None or value in _KNOWN:
                raise UsageError(f"Missing argument for option: {option[1:]}")
            given[option].append(value)
            taking_more = option if option in _LISTS else None
        elif _GENERIC.fullmatch(option):
            raise UsageError(
                f"Unrecognized option: {word}. It is a generic option, so it must come before "
                f"{words[0]} and the other Streaming options."
            )
        elif word.startswith("-"):
            nearest = "".join(f" Try {name}." for name in get_close_matches(word, _KNOWN, n=1))
            raise UsageError(f"Unrecognized option: {word}.{nearest}")
        elif taking_more:
            given[taking_more].append(word)
        else:
            raise UsageError(
                f"Found an unexpected argument on the command line: {word}. Put a command of "
                "several words in quotes."
            )
    return given


def _conf_of(values: dict[str, str]) -> Conf:
    conf = {}
    if (count := values.get("-numReduceTasks")) is not None:
        if not count.isdecimal():
            raise UsageError(f"-numReduceTasks takes a number from 0 up, not {count!r}.")
        conf["mapreduce.job.reduces"] = count
    if values.get("-reducer") == "NONE":
        conf["mapreduce.job.reduces"] = "0"
    if protocol := values.get("-io"):
        conf |= {f"stream.{stream}": protocol for stream in _STREAMS}
    return conf


def _split_paths(text: str) -> list[str]:
    """Cut at the commas that lie outside a glob's braces."""
    paths, depth = [""], 0
    for character in text:
        depth = max(0, depth + (character == "{") - (character == "}"))
        if character == "," and not depth:
            paths.append("")
        else:
            paths[-1] += character
    return list(filter(None, paths))


def _variables(text: str) -> list[tuple[str, str]]:
    words = text.split()
    is_list = len(words) > 1 and all(map(_ASSIGNMENT.fullmatch, words))
    return [split_assignment(word, "-cmdenv") for word in (words if is_list else [text])]


def _named(given: dict[str, list[str]], option: str) -> list[str]:
    for text in given[option]:
        if "#" not in text[:-1]:
            raise UsageError(f"{option} needs the name that tasks will use: {text}#name")
    return given[option]
