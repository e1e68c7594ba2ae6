import hashlib
import os
import re
import zipfile
from dataclasses import replace
from importlib.metadata import distribution

import pytest

from howdah import Job
from howdah_common.errors import UsageError
from howdah_common.libraries.building import open_environment
from howdah_common.libraries.caller import Caller
from howdah_common.libraries.indexes import Indexes
from howdah_common.libraries.installed import versions
from howdah_common.libraries.requirements import Requirements
from howdah_common.libraries.resolver import resolve
from tests.commandline import write_files
from tests.wheels import make_wheel, own_settings, serving


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    make_wheel(wheels, "tiny", "1.0", ["leaf", "howdah"])
    for name in ("leaf", "iniconfig"):
        make_wheel(wheels, name, "99")
    make_wheel(wheels, "iniconfig", versions_here()["iniconfig"])
    with serving(wheels, "ada:hunter2") as index:
        yield index


def versions_here():
    return versions([os.path.dirname(pytest.__path__[0])])


@pytest.fixture(autouse=True)
def _own_settings(tmp_path, monkeypatch, index):
    for name, value in (own_settings(tmp_path) | {"PIP_INDEX_URL": index.url()}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def installed(tmp_path):
    """What a node installs, for the text of a requirements file or of a job file."""

    def installed(text, encoding="utf-8", **changes):
        requirements, file = Requirements(), tmp_path / "file"
        file.write_bytes(text.encode(encoding))
        (requirements.add_script if "///" in text else requirements.add_file)(file)
        resolution = resolve(requirements, Caller())
        assert "hunter2" not in repr(resolution.pins)
        pins = replace(resolution.pins, **changes)
        environment = open_environment(pins, resolution.wheels, Caller(), requirements.texts)
        resolution.close()
        environment.close()
        return versions([environment.site])

    return installed


@pytest.mark.parametrize("name", ["PIP_CONFIG_FILE", "UV_DEFAULT_INDEX", "PIP_FIND_LINKS", "OWN"])
def test_each_kind_of_index_setting_applies(installed, tmp_path, monkeypatch, index, name):
    (tmp_path / "pip.conf").write_text(f"[global]\nindex_url = {index.url()}\n")
    values = {"PIP_CONFIG_FILE": tmp_path / "pip.conf", "PIP_FIND_LINKS": index.folder}
    monkeypatch.setenv("PIP_INDEX_URL", "" if name == "PIP_CONFIG_FILE" else index.url("no:no"))
    monkeypatch.setenv("PIP_NO_INDEX", str(name == "PIP_FIND_LINKS"))
    monkeypatch.setenv(name, str(values.get(name, index.url())))
    option = "--index-url ${OWN}\n" if name == "OWN" else ""
    assert installed(f"{option}tiny") == {"tiny": "1.0", "leaf": "99"}


def test_the_clients_version_is_preferred_and_not_installed_again(installed):
    assert installed("iniconfig") == {}
    assert installed("iniconfig>=99") == {"iniconfig": "99"}


def test_a_wheels_url_may_have_a_login(installed, index):
    url = index.url().replace("simple", "leaf-99-py3-none-any.whl")
    assert installed(f"leaf @ {url}") == {"leaf": "99"}


def test_a_files_own_hashes_are_checked(installed, index):
    digest = hashlib.sha256((index.folder / "leaf-99-py3-none-any.whl").read_bytes()).hexdigest()
    assert installed(f"leaf==99 \\\n  --hash=sha256:{digest}") == {"leaf": "99"}
    with pytest.raises(UsageError, match="Hash mismatch"):
        installed(f"leaf==99 \\\n  --hash=sha256:{'0' * 64}")


def test_howdah_is_never_installed(installed, tmp_path, index):
    wheel = make_wheel(tmp_path, "howdah", "99")
    assert installed(f"{wheel}\nhowdah @ {index.url()}/howdah-99-py3-none-any.whl") == {}
    assert installed(f"-e git+{index.url('')}/howdah.git@abc#egg=howdah") == {}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_may_be_saved_on_windows(installed, encoding):
    assert installed("# Zoë's\r\nleaf \\\r\n  >=1  # Why.\r\n", encoding) == {"leaf": "99"}


def test_with_no_index_a_node_must_have_the_clients_version(installed, index, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert installed("iniconfig\nhowdah") == {}
    with pytest.raises(UsageError, match="do not resolve"):
        installed("iniconfig>=99")
    monkeypatch.delenv("UV_OFFLINE")
    with pytest.raises(UsageError, match="cannot be installed"):
        installed("pytest", lines=["leaf==99"])  # The index has only the second.


def test_an_index_is_sent_only_the_callers_variables(monkeypatch):
    monkeypatch.setenv("WORD", "hunter2")
    indexes = Indexes({"MINE": "a"}, {"index-url": ["http://localhost/${MINE}/${WORD}"]})
    assert indexes.variables["UV_INDEX_URL"] == "http://localhost/a/${WORD}"


def test_a_project_is_built_from_its_present_files(tmp_path):
    backend = distribution("setuptools")
    own = (
        f for f in backend.files if not re.search(r"\.pyc$|^[^/]*/(RECORD|WHEEL|METADATA)$", str(f))
    )
    make_wheel(
        tmp_path / "wheels",
        "setuptools",
        backend.version,
        files={str(f): f.read_binary() for f in own},
    )
    files = {"pyproject.toml": "[project]\nname = 'mine'\nversion = '1'", "mine/old.py": ""}
    write_files(tmp_path / "project", files | {"mine/__init__.py": ""})
    requirements = Requirements()
    requirements.add_list(["-e .", "--no-index", "-f ../wheels"], tmp_path / "project")

    def members():
        resolution = resolve(requirements, Caller())
        resolution.close()
        with zipfile.ZipFile(resolution.wheels / "mine-1-py3-none-any.whl") as wheel:
            return wheel.namelist()

    assert "mine/old.py" in members()
    (tmp_path / "project/mine/old.py").unlink()
    assert "mine/old.py" not in members()
    (tmp_path / "project/setup.py").write_text("raise SystemExit('The cause.')")
    with pytest.raises(UsageError, match="The cause"):
        members()


def test_a_node_of_another_platform_adds_what_it_needs(installed):
    assert installed("tiny", lines=["tiny==1.0"], platform="other") == {"tiny": "1.0", "leaf": "99"}


def test_a_script_block_may_name_sources(installed, tmp_path):
    wheel = make_wheel(tmp_path / "wheels", "mine")
    block = f"""# /// script
# dependencies = ["mine>=1"]
#
# [tool.uv.sources]
# mine = [
#   {{ path = "absent.whl", marker = "sys_platform == 'win32'" }},
#   {{ path = "wheels/{wheel.name}", marker = "sys_platform != 'win32'" }},
# ]
# ///"""
    assert installed(block) == {"mine": "1.0"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-r file", "includes itself"),
        ("-r absent.txt", "Cannot read the requirements .*absent.txt"),
        ("./absent.whl", "does not exist"),
        ("--target /x", "not supported"),
        ("a\0b", "not text"),
        ("two words", "do not resolve"),
        ("# /// script\n# dependencies = []\n", "has no end"),
        ("# /// script\n# dependencies = [\n# ///", "not valid TOML"),
        ("# /// script\n# dependencies = 'tiny'\n# ///", "malformed"),
        ("# /// script\n# requires-python = 'new'\n# ///", "Bad requires-python"),
        (
            "# /// script\n# dependencies = ['a @ https://u:hunter2@localhost/']\n# ///",
            "credentials",
        ),
    ],
)
def test_bad_requirements_are_explained(installed, text, cause):
    with pytest.raises(UsageError, match=cause) as caught:
        installed(text)
    assert "hunter2" not in str(caught.value)


def test_a_wrong_password_is_not_shown(installed, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url("hunter2-token"))
    with pytest.raises(UsageError, match="401") as caught:
        installed("tiny")
    assert "hunter2" not in str(caught.value)


def test_a_token_in_a_path_or_a_variable_stays_there(installed, index, monkeypatch):
    monkeypatch.setenv("WORD", "hunter2")
    url = index.url("ada:${WORD}").replace("simple", "leaf-99-py3-none-any.whl")
    assert installed(f"leaf @ {url}") == {"leaf": "99"}
    monkeypatch.setenv("PIP_INDEX_URL", index.url("").replace("simple", "hunter2/simple"))
    for text in ("tiny", f"leaf @ {url.replace('leaf', '${WORD}/leaf')}"):
        with pytest.raises(UsageError, match=r"127\.0\.0\.1") as caught:
            installed(text)
        assert "hunter2" not in str(caught.value)


def test_a_job_takes_requirements_as_text():
    assert Job(requirements="tiny").requirements == ["tiny"]
    for wrong in (3, [3]):
        with pytest.raises(UsageError, match="requirements cannot be 3"):
            Job(requirements=wrong)
