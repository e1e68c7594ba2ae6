"""Streaming's command line, and what is said about properties and classes."""

import subprocess

import psutil
import pytest

from howdah.hadoop_cli.streaming_options import parse_streaming_options
from howdah.session.known_properties import SETTINGS_MODULES, ignored_properties
from howdah_engine.streaming.scripts import split_command
from tests.commandline import HOWDAH, environment, howdah
from tests.waiting import wait_until

PATHS = ["-input", "in", "-output", "out"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("""awk -F'\\t' "{print 'x'}" ''""", ["awk", "-F", "\\t", "{print 'x'}"]),
        ("a\tb  c|d", ["a\tb", "c|d"]),
        ("a 'b c", ["a", "b c"]),
        ('a"b"c', ["a", "b", "c"]),
    ],
)
def test_commands_are_split_by_hadoops_rule(command, words):
    assert split_command(command) == words


@pytest.mark.parametrize(
    ("words", "reduces"),
    [
        (["-jobconf", "mapreduce.job.reduces=6"], "6"),
        (["-numReduceTasks", "7"], "7"),
        (["-reducer", "NONE", "-numReduceTasks", "7"], "0"),
        (["-reducer", "none"], "5"),
    ],
)
def test_what_decides_the_number_of_reduces(words, reduces):
    options = parse_streaming_options(["-Dmapred.reduce.tasks=5", *PATHS, *words])
    assert options.conf["mapreduce.job.reduces"] == reduces


@pytest.mark.parametrize(
    ("words", "conf", "told"),
    [
        (["-D", "a=b"], {}, "must come before -input"),
        (["-maper", "cat"], {}, "Try -mapper"),
        (["-mapper", "wc", "lines"], {}, "unexpected argument"),
        (["-mapper", "-reducer", "cat"], {}, "Missing argument for option: mapper"),
        (["-numReduceTasks", "two"], {}, "takes a number"),
        (["-mapper", "''"], {}, "is not a command"),
        (["-cacheFile", "in"], {}, "in#name"),
        (["-io", "typedbytes"], {}, "-io typedbytes is not supported"),
        ([], {"stream.map.output": "rawbytes"}, "rawbytes is not supported"),
        (["-inputreader", "StreamXmlRecordReader,begin=a"], {}, "StreamXmlRecordReader"),
        (["-inputformat", "SequenceFileAsBinaryInputFormat"], {}, "KeyValueTextInputFormat"),
        (
            ["-outputformat", "org.apache.hadoop.mapred.MapFileOutputFormat"],
            {},
            "SequenceFile",
        ),
        (["-partitioner", "com.acme.P"], {}, "-partitioner : class not found : com.acme.P"),
        (["-mapper", "com.acme.Mapper"], {}, "com.acme.Mapper. howdah runs no Java. Use a command"),
        ([], {"mapred.output.key.comparator.class": "com.acme.C"}, "KeyFieldBasedComparator"),
        ([], {"mapred.output.compress": "true", "mapred.output.compression.codec": "Lzo"}, "Gzip"),
        ([], {"stream.num.map.output.key.fields": "0"}, "Bad setting"),
        (
            ["-partitioner", "KeyFieldBasedPartitioner"],
            {"mapred.text.key.partitioner.options": "-k0,x"},
            "-k0,x is not a key spec",
        ),
    ],
)
def test_a_wrong_call_is_refused_by_name_before_any_work(stream, write, words, conf, told):
    write({"in": "a\n"})
    log = stream(*words, conf=conf, code=1).log
    assert told in log
    assert "Running job" not in log


def test_a_sequence_file_is_refused_by_name(stream, write):
    write({"in": b"SEQ\x06\x19org.apache.hadoop.io.Text"})
    log = stream("-mapper", "cat", code=1).log
    assert "is a SequenceFile" in log and "-inputformat SequenceFileAsTextInputFormat" in log


def test_a_utf16_file_is_refused_with_a_step_that_streaming_can_take(stream, write):
    write({"in": "some text\n".encode("utf-16")})
    assert "For Streaming, convert it" in stream("-mapper", "cat", code=1).log


def test_an_interrupt_kills_the_job_and_its_command(tmp_path, write):
    write(
        {
            "in": "a\n",
            "m.sh": f"echo $$ >{tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 600",
        }
    )
    words = [HOWDAH, "streaming", "-Dmapred.map.tasks=1", *PATHS, "-mapper", "m.sh"]
    with subprocess.Popen(words, cwd=tmp_path, env=environment(), stderr=subprocess.PIPE) as client:
        try:
            wait_until((tmp_path / "pid").exists)
        finally:
            client.terminate()
        log = client.communicate()[1]
    assert client.returncode == 6
    assert log.endswith(b"Streaming Command Failed!\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "m.sh", "pid"]
    wait_until(lambda: not psutil.pid_exists(int((tmp_path / "pid").read_text())))


def test_missing_paths_give_hadoops_exit_codes(stream, write):
    assert "Error Launching job : Input path does not exist" in stream(code=5).log
    write({"in": "a\n"})
    assert "absent.py does not exist" in stream(generic=["-files", "absent.py"], code=2).log


def test_the_command_runs_embedded_and_keeps_an_existing_output(tmp_path, write):
    write({"in": "b\na\n"})
    words = ("streaming", *PATHS, "-mapper", "cat")
    log = howdah(*words, cwd=tmp_path).stderr
    assert (tmp_path / "out/part-00000").read_text() == "a\t\nb\t\n"
    assert " map 100% reduce 100%" in log
    log = howdah(*words, cwd=tmp_path, code=5).stderr
    assert "Error Launching job : Output directory out already exists" in log
    assert (tmp_path / "out/part-00000").exists()


def test_what_has_no_effect_is_said_once(stream, write):
    write({"in": "a\nb\n"})
    conf = {"mapred.reduce.task": 3, "mapred.text.key.comparator.options": "-n"}
    generic = ("-D", "lonely", "-libjars", "in")
    log = stream("-mapper", "cat", "-io", "odd", conf=conf, generic=generic, maps=2).log
    for warning in (
        "mapred.reduce.task is ignored. The nearest that howdah knows is mapred.reduce.tasks.",
        "The key options '-n' do nothing without -D mapreduce.job.output.key.comparator.class",
        "-D lonely is ignored",
        "-libjars in is ignored",
        "-io odd is unknown",
    ):
        assert log.count(warning) == 1


def test_a_python_job_hears_of_ignored_properties_too(tmp_path, write):
    write({"in": "a\n"})
    conf = ("-D", "mapreduce.job.reduce=2", "-D", "mapred.output.compress=true")
    log = howdah("run", "examples:wordcount", "in", "out", *conf, cwd=tmp_path).stderr
    assert log.count("The nearest that howdah knows is mapreduce.job.reduces.") == 1
    assert "(mapred.output.compress) is ignored: only Streaming jobs read it" in log


def test_known_properties_and_a_jobs_own_are_not_reported():
    names = ["dfs.replication", "mapreduce.map.env.A", "howdah.pool.a.b.weight", "my.threshold"]
    assert not list(ignored_properties(names, is_streaming=False))
    [warning] = ignored_properties(["mapreduc.job.reduces"], is_streaming=True)
    assert warning.endswith("mapreduce.job.reduces.")


def test_every_settings_class_is_consulted(request):
    root = request.config.rootpath
    declaring = {
        ".".join(path.relative_to(root).with_suffix("").parts[1:])
        for path in root.glob("*/howdah*/**/*.py")
        if " = setting(" in path.read_text()
    }
    assert declaring - {"howdah_common.conf.settings"} == set(SETTINGS_MODULES)


def test_a_property_that_no_variable_can_hold_is_not_left_out(stream, write):
    write({"in": "a\n"})
    conf = {"my.words": "x" * 125_000}
    assert "my.words does not fit" in stream("-mapper", "cat", conf=conf, code=1).log
    conf["stream.jobconf.truncate.limit"] = 3
    assert stream("-mapper", "printenv my_words", conf=conf).data == b"xxx\t\n"


@pytest.mark.parametrize("name", ["mapreduce.input.pathFilter.class", "mapred.reducer.class"])
def test_a_java_class_that_would_change_the_result_is_refused(stream, write, name):
    write({"in": "a\n"})
    assert f"{name} names a Java class" in stream("-mapper", "cat", conf={name: "a.B"}, code=1).log
