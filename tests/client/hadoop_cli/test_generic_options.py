import pytest

from howdah.hadoop_cli.generic_options import parse_generic_options
from howdah_common.conf.references import expand_variables
from howdah_common.errors import LimitExceeded, UsageError


@pytest.fixture(autouse=True)
def no_site(monkeypatch):
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)


def write_conf(path, final=(), **properties):
    elements = "".join(
        f"<property><name> {name} </name><value>{value}</value>"
        f"<final>{str(name in final).lower()}</final></property>\r\n"
        for name, value in properties.items()
    )
    path.write_text(f"<configuration>{elements}</configuration>", encoding="utf-8-sig")
    return str(path)


def test_parsing_stops_at_the_first_other_word():
    line = "-D mapred.job.name=a=b -Dx=1 -Dx=2 -D y -files a,b#c -files d -fs local -input i -Dz=1"
    options = parse_generic_options(line.split())
    assert options.conf == {"mapreduce.job.name": "a=b", "x": "2", "fs.defaultFS": "file:///"}
    assert options.files == ["a", "b#c", "d"]
    assert options.rest == ["-input", "i", "-Dz=1"]
    assert options.warnings == ["-D y is ignored: write -D name=value."]


def test_the_command_line_beats_conf_files_which_beat_site_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    write_conf(tmp_path / "hdfs-site.xml", final="b", a="site", b="site", c="site", d="site")
    extra = write_conf(tmp_path / "extra.xml", a="extra", b="extra", c="extra")
    options = parse_generic_options(["-Dc=given", "-conf", extra])
    assert options.conf == {"a": "extra", "b": "site", "c": "given", "d": "site"}
    assert options.given == {"c": "given"}


@pytest.mark.parametrize("text", [None, "", "<configuration>", "<html/>"])
def test_a_bad_conf_file_is_named(tmp_path, text):
    if text is not None:
        (tmp_path / "bad.xml").write_text(text)
    with pytest.raises(UsageError, match=r"bad\.xml"):
        parse_generic_options(["-conf", str(tmp_path / "bad.xml")])


def test_variables_expand_under_either_name(monkeypatch):
    monkeypatch.setenv("PLACE", "here")
    conf = {"a": "${b}/${nope}", "b": "${mapred.job.name}", "mapreduce.job.name": "${env.PLACE}"}
    assert expand_variables(conf)["a"] == "here/${nope}"
    with pytest.raises(LimitExceeded):
        expand_variables({"a": "${a}" * 50})
