"""The architecture page is a map of the source, so it must change when the source moves."""

import re

from howdah_engine.protocol.renamed import NEW_MODULES
from tests.docs.pages import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
PACKAGES = [init.parent for init in ROOT.glob("*/howdah*/__init__.py")]


def test_every_path_that_it_names_exists():
    prose = re.sub(r"```.*?```", "", PAGE, flags=re.S)
    paths = re.findall(r"`(\w[\w/]*(?:\.py|/))`", prose)
    starts = [ROOT, *PACKAGES, *(package.parent for package in PACKAGES)]
    assert paths
    assert [path for path in paths if not any((start / path).exists() for start in starts)] == []


def test_each_packages_table_has_all_its_folders():
    assert PACKAGES
    for package in PACKAGES:
        table = PAGE.split(f"### `{package.relative_to(ROOT)}/`")[1].split("\n#")[0]
        folders = {init.parent.name for init in package.glob("*/__init__.py")}
        assert set(re.findall(r"`(\w+)/`", table)) == folders


def test_its_renamed_modules_are_in_the_real_table():
    shown = re.findall(r"^\| `(howdah[\w.:]*)` \| `(howdah[\w.]*)` \|$", PAGE, re.M)
    assert shown
    assert set(shown) <= NEW_MODULES.items()
