"""Hadoop's generic options, which come before a command's own.

A property is set by the site files in `HADOOP_CONF_DIR`, then by each `-conf` file, then by `-D`,
`-fs` and `-jt`. The last setting wins, except that no file overrides an earlier `<final>` one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from howdah.conf_files import read_conf_files, site_files
from howdah.paths import locate
from howdah.store.names import cluster_names
from howdah_common.conf.properties import Conf, normalize
from howdah_common.conf.references import expand_variables
from howdah_common.errors import UsageError
from howdah_common.users import current_user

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
    conf_files = list(site_files())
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


def check_file_system(options: GenericOptions) -> None:
    """Refuse a command that `-fs` or `-D fs.defaultFS` aims at another file system."""
    conf = expand_variables(options.conf)
    by_property = conf["fs.defaultFS"] if "fs.defaultFS" in options.given else ""
    if uri := options.file_system or by_property:
        uri = uri.removeprefix("howdah://") or "/"
        uri = uri if ":/" in uri else f"hdfs://{uri}"  # Hadoop takes a bare host:port too.
        locate(uri, current_user(), True, cluster_names(None, conf))
