"""Runs each recipe as it is printed, and compares its output with a plain computation."""

import gzip
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commandline import environment, howdah, output_lines, write_files
from tests.docs.pages import ROOT, python_under
from tests.needs import need

PAGE = "docs/recipes.md"
USERS = "id,country\nann,NZ\nbo,PE\ncy,NZ\n"
COUNTRIES = {"ann": "NZ", "bo": "PE", "cy": "NZ"}
_random = random.Random(1)
VISITS = [
    {
        "user": _random.choice([*COUNTRIES, "di"]),
        "page": _random.choice(["/", "/a", "/b"]),
        "time": _random.randrange(200_000),
        "ms": _random.randrange(80),
    }
    for _ in range(400)
]


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def rows_in(folder):
    return list(map(json.loads, output_lines(folder)))


def grouped(column):
    groups = defaultdict(list)
    for visit in VISITS:
        groups[visit[column]].append(visit)
    return sorted(groups.items())


@pytest.fixture
def on_visits(tmp_path):
    def run(heading, *options):
        files = {"visits": json_lines(VISITS), "users.csv": f"\ufeff{USERS}"}  # As Excel saves it.
        write_files(tmp_path, {"job.py": python_under(PAGE, heading), **files})
        howdah("run", "job.py", "visits", "out", "--local", *options, cwd=tmp_path)
        return rows_in(tmp_path / "out")

    return run


def test_the_manuals_join(tmp_path):
    source = python_under("docs/writing-jobs.md", "Joins")
    write_files(tmp_path, {"job.py": source, "users": "id,name\n1,Ann\n2,Bo\n"})
    pq.write_table(pa.table({"user": [2, None, 3, 2]}), tmp_path / "visits")
    howdah("run", "job.py", "users", "visits", "out", "--local", cwd=tmp_path)
    assert output_lines(tmp_path / "out") == ["Ann\t0", "Bo\t2"]


def test_a_broadcast_join(on_visits):
    expected = [visit | {"country": COUNTRIES.get(visit["user"])} for visit in VISITS]
    assert on_visits("A broadcast join", "--file", "users.csv") == expected


def test_sessions(on_visits):
    expected = []
    for user, visits in grouped("user"):
        times = np.sort([visit["time"] for visit in visits])
        for own in np.split(times, np.flatnonzero(np.diff(times) > 1800) + 1):
            expected.append({"user": user, "start": own[0], "end": own[-1]})
    assert on_visits("Sessions") == expected


def test_top_k(on_visits):
    assert on_visits("Top-k per group") == [
        {"key": page, "value": sorted(([v["ms"], v["user"]] for v in visits), reverse=True)[:3]}
        for page, visits in grouped("page")
    ]


def test_percentiles(on_visits):
    def percentile(visits, p):
        return np.percentile([visit["ms"] for visit in visits], p, method="inverted_cdf")

    assert on_visits("Percentiles") == [
        {"page": page} | {f"p{p}": percentile(visits, p) for p in (50, 95, 99)}
        for page, visits in grouped("page")
    ]


def test_a_daily_table(tmp_path):
    lines, expected, users = ["not a line of a log"], defaultdict(Counter), defaultdict(set)
    for visit in VISITS:
        user, page, size = visit["user"].replace("di", "-"), visit["page"], visit["ms"]
        day, hour, status = 4 + visit["time"] % 2, visit["time"] // 2 % 24, 500 if size < 9 else 200
        time = f"0{day}/Jan/2027:{hour:02}:00:00 +0100"
        lines.append(f'192.0.2.7 - {user} [{time}] "GET {page}?q HTTP/1.1" {status} {size or "-"}')
        if (day := day - (hour == 0)) > 3:
            key = f"2027-01-0{day}", COUNTRIES.get(user, "unknown"), page
            users[key] |= {user} - {"-"}
            expected[key].update(hits=1, errors=int(status == 500), bytes=size)
            expected[key]["users"] = len(users[key])
    source, log = python_under(PAGE, "A daily table"), gzip.compress("\n".join(lines).encode())
    write_files(tmp_path, {"daily.py": source, "users.csv": USERS, "logs/a.gz": log})
    for day in ("2027-01-04", "2027-01-05"):
        howdah("run", "daily.py", day, "logs", "users.csv", "traffic", cwd=tmp_path)
    rows = pq.read_table(tmp_path / "traffic").to_pylist()
    assert {(row.pop("day"), row.pop("country"), row.pop("page")): row for row in rows} == expected
    assert len(rows) == len(expected) and len(source.splitlines()) < 60


def test_near_duplicates(tmp_path):
    rng = random.Random(2)
    texts = [[f"w{rng.randrange(5000)}" for _ in range(200)] for _ in range(40)]
    kept = [*texts, texts[0][:100] + texts[1][100:]]  # Half of a text is no copy of it.
    near = [[*words[:90], "changed", *words[91:], "more"] for words in texts[:20]]
    same = [[word.upper() + " " for word in words] for words in texts[15:25]]
    documents = [
        {"id": number, "text": " ".join(words)}
        for number, words in enumerate([*kept, *near, *same, *near[:2], ["too", "short"]])
    ]
    write_files(tmp_path, {"crawl": json_lines(documents)})
    options = "--split-size", "32k"
    howdah("run", "examples:clean_corpus", "crawl", "clean", *options, cwd=tmp_path)
    assert sorted(rows_in(tmp_path / "clean"), key=lambda row: row["id"]) == documents[: len(kept)]
    assert len((ROOT / "client/howdah/examples/clean_corpus.py").read_text().splitlines()) < 60


def test_a_model(tmp_path):
    source = python_under(PAGE, "A model")
    need(all(map(find_spec, ["huggingface_hub", "onnxruntime", "tokenizers"])), "ONNX Runtime")
    fetch = """if True:
        from huggingface_hub import hf_hub_download
        for name in ("tokenizer.json", "onnx/model.onnx"):
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    """
    env = environment(HF_HUB_DISABLE_TELEMETRY=1)
    fetched = subprocess.run([sys.executable, "-c", fetch], env=env, capture_output=True, text=True)
    need(not fetched.returncode, f"a model from Hugging Face: {fetched.stderr[-300:]}")

    topics = ["A cat sleeps on the rug.", "The kitten is napping.", "Interest rates rose again."]
    example = "This is an example sentence"
    texts = [*topics, example, None, " ", "word " * 100 + example, *topics * 20, example]
    documents = [{"id": number, "text": text} for number, text in enumerate(texts)]
    write_files(tmp_path, {"embed.py": source, "documents": json_lines(documents)})
    options = "--split-size", "1k", "-D", "mapreduce.job.running.map.limit=1"
    howdah("run", "embed.py", "documents", "vectors", *options, cwd=tmp_path)

    table = pq.read_table(tmp_path / "vectors")
    assert table.schema.field("embedding").type == pa.list_(pa.float32(), 384)
    places = [(n, 0) for n in range(len(texts)) if n not in (4, 5)]
    assert [(row["id"], row["start"]) for row in table.to_pylist()] == sorted([*places, (6, 100)])
    vectors = defaultdict(list)
    for row in table.to_pylist():
        vectors[row["text"]].append(row["embedding"])
    for own in vectors.values():  # A passage's neighbours in its batch make no difference.
        assert np.allclose(own, own[0], atol=1e-5)
    assert vectors[example][0][:3] == pytest.approx([0.0677, 0.0635, 0.0487], abs=1e-4)
    cat, kitten, rates = (np.array(vectors[text][0]) for text in topics)
    assert cat @ kitten > 0.4 > 0.1 > cat @ rates
    assert len(source.splitlines()) < 60
