"""`howdah fs` beside Hadoop's own `FsShell`, which reaches the same store through WebHDFS."""

import io
import json
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from howdah.commands.fs import main
from tests.client.stores import HOME, delegation_token, fill
from tests.commandline import write_files
from tests.outside.spark_scripts import run_spark

THEN_MS = 1_700_000_000_000
FILES = {
    "/d/a": b"one\n" * 700,
    "/d/b": b"two\n",
    "/d/empty": b"",
    "/d/sub/C": b"three",
    **{f"/many/{number}": b"" for number in range(3)},
}
SAFELY = "-D hadoop.shell.safely.delete.limit.num.files=2 -rm -r -safely"
# Those that show times come before anything changes. Stdin always says "n".
COMMANDS = f"""
    -ls /d; -ls -R /d; -ls -d /d; -ls -h /d; -ls -C /d; -ls -q /d; -ls -t /d; -ls -S /d/sub /d/b
    -ls -r /d; -ls -t -r /d; -ls -u /d; -ls /d/[ab]; -ls /none; -ls -z /d; -lsr /d
    -stat /d/a; -stat '%n %b %F %r %o %u %g %a %A %y %Y %x %X' /d/a /d/sub; -stat /none
    -test -e /d; -test -d /d; -test -d /d/a; -test -f /d/a; -test -s /d/a; -test -z /d/a
    -test -z /d/empty; -test -r /d/a; -test -w /d/a; -test -r /none; -test -w /none; -test /d
    -find /d; -find /d -name a; -find /d -iname c -print; -find /d -name 'b' -a -print0
    -du /d; -du -s /d; -du -h /d; -du -v /d; -du -x /d; -du -s -h -x /d/a; -dus /d; -du /none
    -count /d; -count -q /d; -count -h /d; -count -v /d; -count -x /d; -count -u /d
    -count -q -v -h /d; -count -u -v /d; -count -q -u /d; -count -q -t /d
    -checksum /d/a; -checksum -v /d/a; -checksum /d
    -cat /d/b /d/sub/C; -cat -ignoreCrc /d/b; -cat /d; -cat /none /d/b; -head /d/a; -tail /d/a
    -get /d/a got; -get /d/b got; -get -f /d/b got; -get -crc /d/a summed; -get -crc /d/sub tree
    -get -ignoreCrc -t 2 -q 8 /d/b b2; -copyToLocal -p /d/b kept
    -getmerge /d/sub /d/b merged; -getmerge -nl -skip-empty-file /d/b /d/empty lines
    -mkdir /new; -mkdir /new; -mkdir /x/y; -mkdir -p /x/y; -mkdir -p /x/y
    -put local /new; -put local /new; -put -f local /new; -put -d local /new/d
    -put -t 2 -q 8 local /new/q; -put - /new/stdin; -put none /new; -copyFromLocal local /new/c
    -moveFromLocal moved /new
    -cp /d/b /new/b; -cp /d/b /new/b; -cp -f /d/a /new/b; -cp -d -t 2 -q 8 /d/sub /new/sub
    -cp -p /d/b /new/p; -cp -pt /d/b /new/pt; -cp -po /d/b /new/po; -cp -pp /d/b /new/pp
    -cp -ptop /d/b /new/ptop; -cp -pz /d/b /new/pz; -cp /d/a /d/b /new/b
    -mv /new/c /new/c2; -mv /new/c2 /new/d; -mv /new/c2 /new/q /x; -mv /none /x
    -appendToFile local /new/d; -appendToFile -n local local /new/d; -appendToFile - /new/added
    -concat /new/b /new/d /new/stdin; -concat /new/b /none /new/local; -truncate -w 9 /new/b
    -truncate 99 /new/b; -touchz /new/z; -touchz /new/b; -touch -c /new/none; -touch /new/t
    -touch -m -t 20240131:235900 /new/t; -stat %y /new/t
    -setrep 2 /d/b; -setrep -R 2 /d/sub; -chmod 600 /d/a; -chmod -R go-r,u+x /d/sub
    -chown bob:staff /d/a; -chown -R bob /d/sub; -chgrp -R staff /d/sub
    -rmdir /x; -rmdir --ignore-fail-on-non-empty /x; -rmdir /x/y; -rmdir /d/a
    -rm /x; -rm /none; -rm -f /none; -rm -skipTrash /x/q; -rm /x/c2; -rm -R -skipTrash /x
    {SAFELY} -skipTrash /many; {SAFELY} -skipTrash /new/sub; {SAFELY} /many; -rmr /d/sub
"""
# What howdah exits with and prints, where the manual says that it differs.
DELIBERATE = {
    "-count -q -t /d": [255, ""],
    "-copyToLocal -p /d/b kept": [0, ""],
    "-truncate 99 /new/b": [1, ""],
    "-rm /x/c2": [0, "Deleted /x/c2\n"],
    f"{SAFELY} /many": [0, "Deleted /many\n"],
    "-rmr /d/sub": [0, "Deleted /d/sub\n"],
}
FS_SHELL = """
java, conf = spark._jvm.java, spark._jsc.hadoopConfiguration()
conf.set("fs.defaultFS", sys.argv[1])
results = []
for args in json.loads(sys.argv[2]):
    out = java.io.ByteArrayOutputStream()
    java.lang.System.setOut(java.io.PrintStream(out, True))
    java.lang.System.setIn(java.io.ByteArrayInputStream(b"n\\n"))
    array = spark.sparkContext._gateway.new_array(java.lang.String, len(args))
    array[:] = args
    hadoop = spark._jvm.org.apache.hadoop
    shell = hadoop.fs.FsShell(hadoop.conf.Configuration(conf))
    results.append([hadoop.util.ToolRunner.run(shell, array) & 255, out.toString()])
print(json.dumps(results))
"""


def start_afresh(store, folder):
    for entry in list(store.children("/")):
        store.delete(entry.path, recursive=True)
    store.make_folders(HOME)
    fill(store, FILES)
    for number, entry in enumerate(list(store.walk("/d"))):
        times = {"modified_ms": THEN_MS + number * 60_000, "accessed_ms": THEN_MS}
        store.set_attributes(entry.path, **times)
    store.set_attributes("/d/b", owner="ada", permission=0o640)
    write_files(folder, {"local": "here\n", "moved": "away\n"})


def contents(store, folder):
    """All that is in the store and in the local folder, and which times were kept."""
    found = {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }
    for entry in store.walk("/"):
        if entry.is_folder and ".Trash" in entry.path:  # howdah makes all of these private.
            continue
        found[entry.path] = [entry.owner, entry.group, oct(entry.permission)]
        if not entry.is_folder:
            with store.open(entry.path) as file:
                found[entry.path] += file.read(), entry.modified_ms < THEN_MS + 10**7
    return found


def howdah_fs(args, monkeypatch):
    out = io.TextIOWrapper(io.BytesIO())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"n\n")))
    with redirect_stdout(out), redirect_stderr(io.StringIO()):
        code = main(args)
    out.flush()
    return [code, out.buffer.getvalue().decode()]


def test_each_command_prints_exits_and_leaves_what_hadoops_does(cluster, store, monkeypatch):
    lines = [line.strip() for line in COMMANDS.strip().replace("\n", ";").split(";")]
    commands = list(map(shlex.split, lines))
    theirs, ours = Path("theirs").absolute(), Path("ours").absolute()
    start_afresh(store, theirs)
    expected = run_spark(
        "4",
        FS_SHELL,
        cluster.url.replace("http", "webhdfs"),
        json.dumps(commands),
        cwd=theirs,
        HADOOP_TOKEN=delegation_token(cluster, "tester"),
    )
    left = contents(store, theirs)
    start_afresh(store, ours)
    monkeypatch.chdir(ours)
    results = [howdah_fs(args, monkeypatch) for args in commands]
    differing = {
        line: result
        for line, result, hadoops in zip(lines, results, expected, strict=True)
        if result != hadoops
    }
    assert differing == DELIBERATE
    assert contents(store, ours) == left
