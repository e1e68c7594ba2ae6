import csv
import json
import random
import zlib
from collections import Counter, defaultdict

import pytest

from tests.commandline import output_lines


@pytest.fixture
def books(write):
    rng = random.Random(1)
    words = [f"w{n}" for n in range(300)] + ["Cat", "cat", "é€", "😀"]
    spaces = [" ", "  ", "\t", "\u00a0", "\x1c", "\u2003"]
    texts = {
        name: "".join(
            rng.choice(words[: rng.randrange(1, len(words) + 1)])
            + rng.choice([*spaces, "\n", " \n "])
            for _ in range(size)
        )
        for name, size in {"a.txt": 9000, "b.txt": 200, "c.txt": 3000}.items()
    }
    write({f"books/{name}": text.encode() for name, text in texts.items()})
    return texts


def rows(folder):
    return [line.split("\t") for line in output_lines(folder)]


@pytest.mark.parametrize("example", ["wordcount", "wordcount_batch"])
def test_word_count(run, books, tmp_path, example):
    run(f"examples:{example}", "books", "out", "--split-size", "8k", "--reducers", "3")
    expected = Counter(word for text in books.values() for word in text.split())
    assert sorted((word, int(n)) for word, n in rows(tmp_path / "out")) == sorted(expected.items())


def test_grep(run, books, tmp_path):
    run("examples:grep", "books", "out", "--param", "pattern=w2[0-9]{2}$", "--split-size", "8k")
    lines = [line for text in books.values() for line in text.split("\n")]
    expected = [line for line in lines if line[-4:-2] == "w2" and line[-2:].isdigit()]
    found = "".join(part.read_text() for part in sorted((tmp_path / "out").glob("part-*")))
    assert expected and found.split("\n")[:-1] == expected


def test_inverted_index(run, books, tmp_path):
    run("examples:inverted_index", "books", "out")
    expected = defaultdict(list)
    for name, text in books.items():
        for word in set(text.lower().split()):
            expected[word].append(name)
    assert {word: names for word, *names in rows(tmp_path / "out")} == expected


def test_top_words(run, books, tmp_path):
    run("examples:top_words", "books", "out", "--param", "n=5", "--split-size", "1k")
    counts = Counter(word for text in books.values() for word in text.lower().split())
    expected = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:5]
    assert [(word, int(n)) for word, n in rows(tmp_path / "out")] == expected


def test_sort_with_its_generator_and_validator(run, tmp_path):
    run("examples:sort_generate", "data", "--param", "records=5003")
    run("examples:sort", "data", "sorted", "--reducers", "3", "--split-size", "100k")
    records = output_lines(tmp_path / "data")
    assert len(records) == 5003
    assert output_lines(tmp_path / "sorted") == sorted(records, key=lambda record: record[:10])

    checksum = sum(zlib.crc32(f"{record}\n".encode()) for record in records)
    for folder in ("data", "sorted"):
        run("examples:sort_validate", folder, f"{folder}-report", "--split-size", "30k")
        keys = [record[:10] for record in output_lines(tmp_path / folder)]
        unordered = sum(map(str.__gt__, keys, keys[1:]))
        found = {name: int(n) for name, n in rows(tmp_path / f"{folder}-report")}
        assert found == {"records": 5003, "checksum": checksum, "unordered": unordered}


def test_join(run, write, tmp_path):
    write(
        {
            "users.csv": "id,name\n1,Ann\n2,Bo\n3,Cy\n",
            "orders.csv": 'name;id\ntea;2\n"jam; red";1\nink;9\noat;2\n',
        }
    )
    run("examples:join", "users.csv", "orders.csv", "id", "out")
    assert list(csv.reader(output_lines(tmp_path / "out"))) == [
        ["id", "name", "right_name"],
        ["1", "Ann", "jam; red"],
        ["2", "Bo", "tea"],
        ["2", "Bo", "oat"],
    ]


def test_pagerank(run, write, tmp_path):
    rng = random.Random(2)
    links = {(f"p{rng.randrange(40)}", f"p{rng.randrange(50)}") for _ in range(200)}
    write({"links.txt": "".join(f"{source} {target}\n" for source, target in sorted(links))})
    run("examples:pagerank", "links.txt", "out", "4")
    fan_out = Counter(source for source, _ in links)
    ranks = {page: 1.0 for link in links for page in link}
    for _ in range(4):
        ranks = {
            page: 0.15 + 0.85 * sum(ranks[s] / fan_out[s] for s, target in links if target == page)
            for page in ranks
        }
    assert {page: float(rank) for page, rank in rows(tmp_path / "out")} == pytest.approx(ranks)


def test_dedupe(run, write, tmp_path):
    texts = ["A cat", "a  CAT ", "a dog", "A cat", "a bird"]
    documents = [{"id": n, "text": text} for n, text in enumerate(texts)]
    write({"corpus.jsonl": "".join(json.dumps(document) + "\n" for document in documents)})
    done = run("examples:dedupe", "corpus.jsonl", "out", "--split-size", "40")
    kept = sorted(map(json.loads, output_lines(tmp_path / "out")), key=lambda d: d["id"])
    assert kept == [documents[0], documents[2], documents[4]]
    assert "duplicates = 2" in done.stderr
