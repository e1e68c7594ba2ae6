"""The real mrjob and Luigi, and a shell script, through the shim on a real cluster."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commandline import environment, howdah


@pytest.fixture
def call(hadoop_home, tmp_path):
    """Runs a program whose environment has HADOOP_HOME, and nothing else of howdah's."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = environment(HADOOP_HOME=hadoop_home, PATH=path, TMPDIR=tmp_path, HOME=tmp_path)

    def run(*args, code=0, **more):
        done = subprocess.run(
            list(map(str, args)),
            cwd=tmp_path,
            env=variables | more,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def mrjob(call):
    # The tasks' Python has mrjob already, so it need not be zipped and shipped.
    options = ("-r", "hadoop", "--no-conf", "--no-bootstrap-mrjob", "--python-bin", sys.executable)
    return lambda script, *args, **more: call(sys.executable, script, *options, *args, **more)


TWO_STEPS = """\
    from mrjob.job import MRJob
    from mrjob.step import MRStep

    class WordsByCount(MRJob):
        SORT_VALUES = True
        FILES = ["stop.txt"]

        def steps(self):
            return [
                MRStep(
                    mapper_init=self.load, mapper=self.words, combiner=self.add, reducer=self.flip
                ),
                MRStep(reducer=self.gather, jobconf={"mapreduce.job.reduces": 2}),
            ]

        def load(self):
            self.stop = set(open("stop.txt").read().split())

        def words(self, _, line):
            for word in line.split():
                if word in self.stop:
                    self.increment_counter("words", "stopped")
                else:
                    yield word, 1

        def add(self, word, counts):
            yield word, sum(counts)

        def flip(self, word, counts):
            yield sum(counts), word

        def gather(self, count, words):
            yield count, list(words)

    if __name__ == "__main__":
        WordsByCount.run()
"""


def test_mrjob_runs_steps_with_a_combiner_counters_sorted_values_and_a_file(mrjob, write):
    text = "the zebra and the yak\nmoth yak zebra\nant bee the cat moth\n"
    write({"job.py": TWO_STEPS, "stop.txt": "the and\n", "in.txt": text})
    done = mrjob("job.py", "in.txt")
    pairs = (map(json.loads, line.split("\t")) for line in done.stdout.splitlines())
    assert dict(pairs) == {1: ["ant", "bee", "cat"], 2: ["moth", "yak", "zebra"]}
    assert re.search(r"\twords\n\t\tstopped=4\n", done.stderr)
    assert "Combine input records=9" in done.stderr
    assert "ignored" not in done.stderr


FAILING = """\
    import sys
    from mrjob.job import MRJob

    class Failing(MRJob):
        def mapper(self, _, line):
            print("2020-01-01 10:00:00 ERROR root: about to divide", file=sys.stderr)
            yield line, 1 / int(line)

    if __name__ == "__main__":
        Failing.run()
"""


def test_mrjob_finds_the_cause_of_a_failure(mrjob, write):
    write({"job.py": FAILING, "in.txt": "0\n"})
    done = mrjob("job.py", "-D", "mapreduce.map.maxattempts=1", "in.txt", code=1)
    cause = done.stderr.partition("Probable cause of failure:")[2]
    assert "exited with status 1" in cause
    assert "yield line, 1 / int(line)" in cause
    assert "ZeroDivisionError" in cause


WHOLE_FILES = """\
    import os
    from mrjob.job import MRJob

    class Sizes(MRJob):
        def mapper_raw(self, path, uri):
            yield os.path.basename(uri), [os.path.getsize(path), dict(os.environ)]

    if __name__ == "__main__":
        Sizes.run()
"""


def test_mrjobs_raw_mapper_fetches_its_file_with_no_token_in_its_environment(
    mrjob, write, cluster_folder
):
    write({"job.py": WHOLE_FILES, "a.bin": b"\0" * 7})
    done = mrjob("job.py", "a.bin")
    name, (size, _) = map(json.loads, done.stdout.split("\t"))
    assert (name, size) == ("a.bin", 7)
    token = json.loads((cluster_folder / "cluster.json").read_text())["token"]
    assert token not in done.stdout + done.stderr


PIPELINE = """\
    import luigi
    from luigi.contrib import hadoop, hdfs

    class Text(luigi.Task):
        def output(self):
            return hdfs.HdfsTarget("/luigi/text/in.txt")

        def run(self):
            with self.output().open("w") as file:
                file.write("b a b\\nc b a\\n")

    class Count(hadoop.JobTask):
        n_reduce_tasks = 2

        def requires(self):
            return Text()

        def output(self):
            return hdfs.HdfsTarget("/luigi/counts", format=hdfs.PlainDir)

        def mapper(self, line):
            self.incr_counter("lines", "seen", 1)
            for word in line.split():
                yield word, 1

        def reducer(self, word, counts):
            yield word, sum(counts)
"""

DRIVER = """\
    import luigi
    from luigi.contrib import hdfs
    from pipeline import Count

    assert luigi.build([Count()], local_scheduler=True)
    with Count().output().open("r") as file:
        print(sorted(file.read().decode().splitlines()))
    client = hdfs.HdfsClient()
    print([name.rpartition("/")[2] for name in client.listdir("/luigi/counts")])
    print(client.count("/luigi/text")["content_size"])
    client.remove("/luigi", skip_trash=True)
    print(client.exists("/luigi"))
"""


def test_luigi_writes_a_file_counts_its_words_and_reads_them_back(call, write, hadoop_home):
    [jar] = hadoop_home.rglob("hadoop-streaming*.jar")
    settings = f"""\
        [hadoop]
        command = {hadoop_home}/bin/hadoop
        streaming-jar = {jar}
        python-executable = {sys.executable}
    """
    write({"pipeline.py": PIPELINE, "driver.py": DRIVER, "luigi.cfg": settings})
    done = call(sys.executable, "driver.py")
    assert done.stdout.splitlines() == [
        str(["a\t2", "b\t3", "c\t1"]),
        str(["_SUCCESS", "part-00000", "part-00001"]),
        "12",
        "False",
    ]
    assert "seen=2" in done.stderr


SCRIPT = """\
    set -e
    PATH=$HADOOP_HOME/bin:$PATH
    hdfs dfs -put - /script/in <in.txt
    hadoop jar $HADOOP_HOME/contrib/streaming/hadoop-*streaming*.jar \\
        -file ./upper.sh -mapper ./upper.sh -input /script/in -output /script/upper \\
        -jobconf mapred.job.name=Old -cmdenv PATH=$PATH \\
        -reducer 'sh -c "hadoop fs -put - $mapred_work_output_dir/all"'
    mapred streaming -input /script/upper/all -output /script/copy -mapper cat -background 2>log
    job=$(sed -n 's/.*Running job: //p' log)
    until mapred job -status $job | grep -q 'Job state: SUCCEEDED'; do sleep 0.1; done
    hadoop fs -cat '/script/copy/part-*'
"""


def test_a_shell_script_for_hadoop_runs_unchanged(call, write):
    files = {"in.txt": "b\na\n", "upper.sh": "#!/bin/sh\ntr a-z A-Z\n", "random.py": "1 / 0\n"}
    write({"run.sh": SCRIPT, **files})
    assert call("sh", "run.sh").stdout == "A\t\nB\t\n"


def test_java_is_refused_by_name(call, hadoop_home):
    hadoop = hadoop_home / "bin/hadoop"
    assert call(hadoop, "version").stdout.startswith("Hadoop 2.")
    assert "wc.jar cannot run" in call(hadoop, "jar", "wc.jar", "WordCount", code=1).stderr
    assert "distcp is not a command" in call(hadoop, "distcp", code=1).stderr


def test_the_shim_replaces_only_itself(tmp_path, write):
    howdah("shim", tmp_path / "again")
    howdah("shim", tmp_path / "again")
    write({"real/bin/hdfs": "the real one"})
    assert "is not howdah's" in howdah("shim", tmp_path / "real", code=1).stderr
    assert [path.read_text() for path in tmp_path.glob("real/bin/*")] == ["the real one"]


def test_a_script_may_ask_getconf_and_start_its_job_with_yarn(call, hadoop_home, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/core-site.xml").write_text(
        "<configuration><property><name>my.key</name><value>7</value></property></configuration>"
    )
    script = """
        set -e; PATH=$HADOOP_HOME/bin:$PATH; root=$(hdfs getconf -confKey fs.defaultFS)
        hdfs --config conf getconf -confKey my.key
        hdfs getconf -confKey dfs.block.size
        hdfs getconf -confKey mapreduce.map.speculative
        hdfs getconf -confKey no.such.key || echo $?
        echo word | hdfs dfs -put - $root/yarn-in
        yarn jar $HADOOP_HOME/share/hadoop/tools/lib/*streaming*.jar \
            -input $root/yarn-in -output /yarn-out -mapper cat
        hdfs dfs -cat '/yarn-out/part*'
    """
    done = call("bash", "-c", script)
    assert done.stdout.split() == ["7", str(64 << 20), "true", "255", "word"]
    assert "Configuration no.such.key is missing." in done.stderr
