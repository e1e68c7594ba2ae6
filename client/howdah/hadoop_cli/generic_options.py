"""Hadoop's generic options, which come before a command's own, and its XML configuration files.

A property is set by the site files in `HADOOP_CONF_DIR`, then by each `-conf` file, then by `-D`,
`-fs` and `-jt`. The last setting wins, except that no file overrides an earlier `<final>` one.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from howdah_common.conf.properties import NEW_NAMES, Conf, normalize
from howdah_common.errors import UsageError

SITE_FILES = ("core-site.xml", "hdfs-site.xml", "mapred-site.xml")

_OPTIONS = ("-D", "-conf", "-fs", "-jt", "-files", "-archives", "-libjars")


@dataclass
class GenericOptions:
    conf: Conf = field(default_factory=dict)  # Under the new names, with `${...}` unexpanded.
    given: Conf = field(default_factory=dict)  # The part of `conf` that -D, -fs and -jt set.
    file_system: str = ""  # The URI that -fs gave.
    files: list[str] = field(default_factory=list)  # As typed, with any `#name`.
    archives: list[str] = field(default_factory=list)
    libjars: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # For the command to print.
    rest: list[str] = field(default_factory=list)  # From the first word that is no generic option.


def parse_generic_options(args: Sequence[str]) -> GenericOptions:
    options = GenericOptions()
    conf_files = list(_site_files())
    words = iter(args)
    for word in words:
        if word in _OPTIONS:
            option, value = word, next(words, None)
        elif word.startswith("-D"):
            option, value = "-D", word[2:]
        else:
            options.rest = [word, *words]
            break
        if value is None:
            raise UsageError(f"{option} needs a value.")
        match option:
            case "-D":
                name, equals, text = value.partition("=")
                if name and equals:
                    options.given |= normalize({name.strip(): text})
                else:
                    options.warnings.append(f"-D {value} is ignored: write -D name=value.")
            case "-conf":
                conf_files.append(value)
            case "-fs":
                options.file_system = "file:///" if value == "local" else value
            case "-jt":
                options.given["mapreduce.jobtracker.address"] = value
            case _:
                getattr(options, option[1:]).extend(filter(None, value.split(",")))
    from_files = read_conf_files(conf_files)
    default = (from_files | options.given).get("fs.defaultFS", "")
    # -fs chooses between local files and a store. Unlike fs.defaultFS, it gives the store no name.
    if options.file_system.startswith("file:"):
        options.given["fs.defaultFS"] = options.file_system
    elif options.file_system and default.startswith("file:"):
        options.given["fs.defaultFS"] = "hdfs:///"
    options.conf = from_files | options.given
    return options


def read_conf_files(paths: Sequence[str]) -> Conf:
    conf: Conf = {}
    final = set()
    for path in paths:
        for name, value, is_final in _properties_in(path):
            if name not in final:
                conf[name] = value
            if is_final:
                final.add(name)
    return conf


def _site_files() -> Iterator[str]:
    if folder := os.environ.get("HADOOP_CONF_DIR"):
        yield from filter(os.path.isfile, (os.path.join(folder, name) for name in SITE_FILES))


def _properties_in(path: str) -> Iterator[tuple[str, str, bool]]:
    from xml.etree import ElementTree  # Most commands have no such file.

    try:
        root = ElementTree.parse(path.removeprefix("file://")).getroot()
    except OSError as error:
        raise UsageError(f"Cannot read the configuration {path}: {error.strerror}.") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UsageError(f"The configuration {path} is not valid XML: {error}.") from None
    if root.tag != "configuration":
        raise UsageError(f"{path} must hold a <configuration> of <property> elements.")
    for element in root.iter("property"):
        name, value = element.findtext("name", "").strip(), element.findtext("value")
        if name and value:
            yield NEW_NAMES.get(name, name), value, element.findtext("final", "").strip() == "true"
