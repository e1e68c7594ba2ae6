"""Reads Hadoop's XML configuration files."""

import os
from collections.abc import Iterable, Iterator

from howdah_common.conf.properties import NEW_NAMES, Conf
from howdah_common.errors import UsageError

SITE_FILES = ("core-site.xml", "hdfs-site.xml", "mapred-site.xml")


def read_conf_files(paths: Iterable[str]) -> Conf:
    """A later file overrides an earlier one's properties, except those marked `<final>`."""
    conf: Conf = {}
    final = set()
    for path in paths:
        for name, value, is_final in _properties_in(path):
            if name not in final:
                conf[name] = value
            if is_final:
                final.add(name)
    return conf


def site_files() -> Iterator[str]:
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
