"""The bytes that commands get, and what becomes of the bytes that they write."""

import bz2
import gzip
import random
import tarfile
import zlib
from collections import Counter

import pytest

LIB = "org.apache.hadoop.mapred.lib."
CODECS = "org.apache.hadoop.io.compress."
MAP_ONLY = ("-reducer", "NONE")
SHOW_TABS = "tr '\t' T"


def test_lines_come_back_sorted_by_key_with_the_trailing_tab(stream, write):
    write({"in": b"\xef\xbb\xbfb\t2\t3\r\nabc\rb\t1\n\n\xff\x00\ta\na\x01\tz"})
    ran = stream("-mapper", "cat", "-reducer", "cat")
    assert ran.parts == [b"\t\na\x01\tz\nabc\t\nb\t2\t3\nb\t1\n\xff\x00\ta\n"]
    assert (ran.output / "_SUCCESS").exists()


def test_a_commands_output_ends_lines_at_lf_cr_and_crlf(stream, write):
    write({"in": b""})
    ran = stream("-mapper", r"printf 'a\r\nb\rc\n\nd'", *MAP_ONLY)
    assert ran.data == b"a\t\nb\t\nc\t\n\t\nd\t\n"


def test_lines_longer_than_a_block_and_line_ends_across_blocks_survive(stream, write):
    lines = [b"x" * length for length in (16383, 0, 100_000, 16382, 16384, 5)]
    write({"in": b"", "lines": b"\r\n".join(lines)})
    ran = stream("-mapper", "cat lines", *MAP_ONLY, conf={"io.sort.mb": 1})
    assert ran.data == b"".join(line + b"\t\n" for line in lines)


def test_key_fields_and_separators(stream, write):
    write({"in": "b:::1::x::y\na::2\na\n"})
    conf = {
        "stream.map.output.field.separator": "::",
        "stream.num.map.output.key.fields": 2,
        "stream.reduce.input.field.separator": "|",
        "stream.reduce.output.field.separator": "|",
        "mapred.textoutputformat.separator": " = ",
    }
    ran = stream("-mapper", "cat", "-reducer", "cat", conf=conf)
    assert ran.data == b"a = \na::2 = \nb:::1 = x::y\n"


def test_key_only_text_has_no_tab(stream, write):
    write({"in": "b\t1\na\n"})
    ran = stream("-io", "keyonlytext", "-mapper", "cat", "-reducer", "cat")
    assert ran.data == b"a\nb\t1\n"


@pytest.mark.parametrize(
    ("input_format", "conf", "parts"),
    [
        ("KeyValueTextInputFormat", {}, [b"a,1T\t\nbT2\t\ncT\t\n"]),
        (
            "org.apache.hadoop.mapred.KeyValueTextInputFormat",
            {"key.value.separator.in.input.line": ",", "stream.map.input.ignoreKey": "true"},
            [b"1\t\n\t\n\t\n"],
        ),
        (
            f"{LIB}NLineInputFormat",
            {"mapred.line.input.format.linespermap": 2},
            [b"0Ta,1\t\n5TbT2\t\n", b"9Tc\t\n"],
        ),
        (
            "TextInputFormat",
            {"textinputformat.record.delimiter": "\t2\n", "stream.map.input.ignoreKey": "false"},
            [b"0Ta,1\t\nb\t\n9Tc\t\n"],
        ),
    ],
)
def test_input_formats(stream, write, input_format, conf, parts):
    write({"in": b"a,1\r\nb\t2\nc"})
    ran = stream("-inputformat", input_format, "-mapper", SHOW_TABS, *MAP_ONLY, conf=conf)
    assert ran.parts == parts


def test_a_small_file_gets_two_maps_and_a_line_at_the_cut_is_the_firsts(stream, write):
    write({"in": "a\nb\nc\nd\n"})
    ran = stream("-mapper", "cat", *MAP_ONLY, maps=None)
    assert ran.parts == [b"a\t\nb\t\nc\t\n", b"d\t\n"]


def test_inputs_are_lists_and_globs_and_inner_folders_must_be_asked_for(stream, write):
    write({"d/a": "a\n", "d/b": "b\n", "d/_x/c": "c\n", "e/f/g": "g\n"})
    write({"h/i": "i\n", "h/j": "j\n", "h/k": "k\n", "h/l": "l\n"})
    ran = stream("-input", "d", "-mapper", "cat", input="h/{i,j},h/k,d/a")
    assert ran.data == b"a\t\nb\t\ni\t\nj\t\nk\t\n"  # Two inputs name d/a, and it is read once.
    assert "Not a file" in stream("-mapper", "cat", input="e", code=1).log
    conf = {"mapred.input.dir.recursive": "true"}
    assert stream("-mapper", "cat", input="e", conf=conf).data == b"g\t\n"


def test_an_empty_folder_is_a_job_with_no_maps(stream, tmp_path):
    (tmp_path / "in").mkdir()
    assert stream("-mapper", "cat").parts == [b""]


@pytest.mark.parametrize(
    ("codec", "extension", "decompress"),
    [
        (None, ".deflate", zlib.decompress),
        ("GzipCodec", ".gz", gzip.decompress),
        ("BZip2Codec", ".bz2", bz2.decompress),
    ],
)
def test_compressed_output_can_be_the_next_input(stream, write, codec, extension, decompress):
    write({"in": "a\t1\n"})
    conf = {"mapred.output.compress": "true"}
    conf |= {"mapred.output.compression.codec": CODECS + codec} if codec else {}
    output = stream("-mapper", "cat", conf=conf).output
    assert decompress((output / f"part-00000{extension}").read_bytes()) == b"a\t1\n"
    assert stream("-mapper", "cat", input=output).data == b"a\t1\n"


def test_lazy_and_null_output_make_no_empty_parts(stream, write):
    write({"in": "a\n"})
    assert stream("-mapper", "cat", "-numReduceTasks", 3, "-lazyOutput").parts == [b"a\t\n"]
    assert stream("-mapper", "cat", "-outputformat", f"{LIB}NullOutputFormat").parts == []


SUM = """\
    #!/usr/bin/awk -f
    BEGIN { FS = "\\t" }
    NR > 1 && $1 != key { print key "\\t" sum; sum = 0 }
    { key = $1; sum += $2 }
    END { if (NR) print key "\\t" sum }
"""


def test_a_word_count_with_a_combiner_over_many_spills(stream, write):
    rng = random.Random(1)
    words = [f"w{int(rng.paretovariate(0.1))}" for _ in range(40_000)]
    write({"in": "".join(f"{word}\t1\n" for word in words), "sum": SUM})
    programs = ("-mapper", "cat", "-combiner", "sum", "-reducer", "sum", "-numReduceTasks", 2)
    ran = stream(*programs, conf={"io.sort.mb": 1}, maps=2)
    expected = [f"{word}\t{count}".encode() for word, count in Counter(words).items()]
    assert sorted(ran.data.splitlines()) == sorted(expected)
    assert "Combine input records=40000" in ran.log
    assert "\tSpills=" in ran.log


def test_a_combiners_output_keeps_the_maps_key_fields_and_is_sorted_again(stream, write):
    write({"in": "a\t2\tx\na\t1\ty\nb\t1\tz\n"})
    conf = {"stream.num.map.output.key.fields": 2}
    ran = stream("-mapper", "cat", "-combiner", "sort -r", conf=conf)
    assert ran.data == b"a\t1\ty\na\t2\tx\nb\t1\tz\n"


@pytest.mark.parametrize("combiner", ["cat", "tr '\t' ,"])
def test_a_combiner_may_write_the_maps_separator_or_the_reducers(stream, write, combiner):
    write({"in": "b,1\na,2\n"})
    conf = {"stream.map.output.field.separator": ","}
    assert stream("-mapper", "cat", "-combiner", combiner, conf=conf).data == b"a\t2\nb\t1\n"


@pytest.mark.parametrize(
    ("line", "told"),
    [("Sum:a\t1", "'Sum:a'"), ("a\t1", "Type:id"), ("LongValueSum:a\tmany", "needs numbers")],
)
def test_aggregate_names_what_it_cannot_use(stream, write, line, told):
    write({"in": line})
    assert told in stream("-mapper", "cat", "-reducer", "aggregate", code=1).log


def test_an_aggregate_sum_is_exact_across_blocks(stream, write):
    write({"in": f"longvaluesum:a:b\t{2**63 - 1}\n" * 5000})
    ran = stream("-mapper", "cat", "-reducer", "Aggregate", conf={"io.sort.mb": 1})
    assert ran.data == b"a:b\t%d\n" % (5000 * (2**63 - 1))


def test_the_environment_has_old_and_new_names(stream, write, tmp_path):
    write({"in": "abc\n"})
    conf = {"my.own-name": "${mapred.job.name}!", "mapred.job.name": "N", "mapred.child.env": "C=d"}
    variables = ("-cmdenv", "A=one two", "-cmdenv", "X=1 Y=2")
    ran = stream("-mapper", "env", "-io", "keyonlytext", *variables, *MAP_ONLY, conf=conf)
    env = dict(line.partition("=")[::2] for line in ran.data.decode().splitlines())
    job = env["mapreduce_job_id"].removeprefix("job_")
    expected = {
        ("map_input_file", "mapreduce_map_input_file"): f"file:{tmp_path}/in",
        ("map_input_start", "mapreduce_map_input_start"): "0",
        ("map_input_length", "mapreduce_map_input_length"): "4",
        ("mapred_tip_id", "mapreduce_task_id"): f"task_{job}_m_000000",
        ("mapred_task_id", "mapreduce_task_attempt_id"): f"attempt_{job}_m_000000_0",
        ("mapred_task_partition", "mapreduce_task_partition", "mapred_reduce_tasks"): "0",
        ("mapred_task_is_map", "mapreduce_task_ismap"): "true",
        ("mapred_map_tasks", "mapreduce_job_maps", "X"): "1",
        ("mapred_output_dir",): f"file:{ran.output}",
        ("mapred_input_dir",): f"file:{tmp_path}/in",
        ("my_own_name",): "N!",
        ("A",): "one two",
        ("Y",): "2",
        ("C",): "d",
    }
    for names, value in expected.items():
        assert {name: env.get(name) for name in names} == dict.fromkeys(names, value)
    assert "ignored" not in ran.log


def test_files_left_in_the_work_output_folder_are_published(stream, write):
    write({"in": "a\n"})
    ran = stream("-mapper", "sh -c 'cat >${mapred_work_output_dir#file:}/side'")
    assert (ran.output / "side").read_text() == "a\n"


def test_files_and_archives_appear_under_their_names(stream, write, tmp_path):
    files = {"in": "", "lib/a": "1\n", "lib/b": "2\n", "lib/c": "3\n", "lib/run": "cat $*\n"}
    write(files)
    with tarfile.open(tmp_path / "lib/t.tgz", "w:gz") as archive:
        archive.add(tmp_path / "lib/c", "inner/c")
    generic = ("-files", "lib/a,lib/b#other", "-files", "lib#folder", "-archives", "lib/t.tgz#t")
    command = "lib/run a other folder/c t/inner/c old t.tgz/inner/c"
    old = ("-file", "lib/run", "-cacheFile", "lib/a#old", "-cacheArchive", "lib/t.tgz#t.tgz")
    ran = stream(*old, "-mapper", command, *MAP_ONLY, generic=generic)
    assert ran.data.split() == [b"1", b"2", b"3", b"3", b"1", b"3"]


def test_an_embedded_job_finds_scripts_that_were_not_shipped(stream, write):
    write({"in": "a\n", "it's here/m.sh": "tr a b\n", "r.sh": "tr b c\n"})
    assert stream("-mapper", 'sh "it\'s here/m.sh"', "-reducer", "r.sh").data == b"c\t\n"


@pytest.mark.parametrize("combiner", [(), ("-combiner", "cat")])
def test_a_keys_lines_reach_the_reducer_in_input_order_however_they_repeat(stream, write, combiner):
    rng = random.Random(2)
    stretches = (
        lambda: f"k{rng.randrange(50)}\t1",
        lambda: "k1\t1",
        lambda: f"k{rng.randrange(50)}",
        lambda: f"k{rng.randrange(50)}\t{rng.randrange(2)}",
        lambda: f"k{rng.randrange(10**9)}\tx",
        lambda: f"k{rng.randrange(50)}\t{rng.random()}",
    )
    lines = [make() for make in stretches for _ in range(15_000)]
    write({"in": "\n".join(lines)})
    ran = stream("-mapper", "cat", *combiner, "-reducer", "cat", conf={"io.sort.mb": 1}, maps=4)
    pairs = sorted((line.partition("\t")[::2] for line in lines), key=lambda pair: pair[0])
    assert ran.data.decode().splitlines() == ["\t".join(pair) for pair in pairs]
    for counter in ("Map output", "Reduce input", *(["Combine output"] if combiner else [])):
        assert f"{counter} records={len(lines)}\n" in ran.log
    assert f"Reduce input groups={len(dict(pairs))}\n" in ran.log


def test_a_bz2_file_is_split_unless_the_mapper_would_see_offsets(stream, write):
    write({"in.bz2": b"".join(map(bz2.compress, [b"one\ntw", b"o\nthree\n", b"four\n"]))})
    ran = stream("-mapper", "cat", *MAP_ONLY, input="in.bz2", maps=3)
    assert len(ran.parts) == 3 and ran.data == b"one\t\ntwo\t\nthree\t\nfour\t\n"
    conf = {"stream.map.input.ignoreKey": "false"}
    ran = stream("-mapper", "cat", *MAP_ONLY, input="in.bz2", maps=3, conf=conf)
    assert ran.parts == [b"0\tone\n4\ttwo\n8\tthree\n14\tfour\n"]
