"""The everyday jobs' seeded inputs.

Each generator fills a folder with a number of records. They have the quirks of real data, such as
a header or a missing field. With `dirt`, that share of the records is damaged too.
"""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

START = datetime(2023, 11, 1)
COUNTRIES = ["US", "DE", "IN", "BR", "FR", "JP", "NG", "SE"]
COMMON_WORDS = ["the", "of", "and", "to", "a", "in", "is", "it", "that", "was", "I", "don't"]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/120.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_1 like Mac OS X) AppleWebKit/605.1.15 Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:121.0) Gecko/20100101 Firefox/121.0",
    "Mozilla/5.0 (compatible; ExampleBot/2.1; +https://example.org/bot)",
    "curl/8.4.0",
]
NOISE = ["", " ", "-", "N/A", "nan", "1e3", "1_0", "-0", "9" * 20, "٣", "ß", "İ", "\xa0", "\x1c"]


class Columns:
    """Draws whole columns, which is several times quicker than a value at a time."""

    def __init__(self, records: int, seed: int) -> None:
        self.records, self.random = records, np.random.default_rng(seed)

    def numbers(self, low: int, high: int) -> list[int]:
        return self.random.integers(low, high, self.records).tolist()

    def skewed(self, choices: Sequence, power: int = 2) -> list:
        """The higher the power, the more often the first choices come."""
        places = (len(choices) * self.random.random(self.records) ** power).astype(int)
        return [choices[place] for place in places.tolist()]

    def times(self, days: int, form: str) -> list[str]:
        """Ascending times, of which there are at most 50,000."""
        count = min(self.records, 50_000)
        marks = [f"{START + timedelta(days * n / count):{form}}" for n in range(count)]
        return [marks[n * count // self.records] for n in range(self.records)]


def rows(*columns: Sequence) -> Iterator[tuple]:
    return zip(*columns, strict=True)


def text(folder: Path, records: int, dirt: float = 0) -> None:
    dice = random.Random(1)
    syllables = [start + vowel for start in [*"bcdfghlmnprstw", "st", ""] for vowel in "aeiou"]
    vocabulary = COMMON_WORDS + [
        "".join(dice.choices(syllables, k=dice.randint(1, 5))) + dice.choice(["", "", "n", "s"])
        for _ in range(20_000)
    ]
    vocabulary[500:503] = ["café", "naïve", "Zürich"]
    marks = ["{}"] * 30 + ["{},", "{},", "{}.", "{}.", "{}?", '"{}"', "({})", "{}-like"]
    lengths = Columns(records, 1).numbers(0, 14)
    draw = Columns(sum(lengths), 2)
    spelt = rows(draw.skewed(vocabulary, 6), draw.skewed(marks, 1), draw.numbers(0, 12))
    words = (mark.format(word if case else word.title()) for word, mark, case in spelt)
    lines = [" ".join([next(words) for _ in range(length)]) for length in lengths]
    _write(folder / "book.txt", lines, dirt, " ")


def log(folder: Path, records: int, dirt: float = 0) -> None:
    """Apache's combined format."""
    draw = Columns(records, 3)
    hosts = [f"10.{n % 7}.{n // 250}.{n % 250 + 1}" for n in range(20_000)]
    kinds = ["/blog/{}.html", "/img/{}.png", "/shop/item/{}?ref=home", "/js/{}.js", "/api/v1/{}"]
    columns = rows(
        draw.skewed(hosts),
        draw.times(30, "%d/%b/%Y:%H:%M:%S"),
        draw.skewed(["GET"] * 5 + ["POST", "POST", "HEAD"]),
        draw.skewed(["/", *(kinds[n % 5].format(n) for n in range(3000))], 3),
        draw.skewed([200] * 8 + [304, 304, 404, 301, 500, 503]),
        draw.numbers(100, 90_000),
        draw.skewed(["-", "https://example.org/", "https://search.example/?q=shoes"]),
        draw.skewed(AGENTS),
    )
    lines = [
        f'{host} - - [{time} +0000] "{method} {url} HTTP/1.1" {status} '
        f'{"-" if status == 304 else size} "{referrer}" "{agent}"'
        for host, time, method, url, status, size, referrer, agent in columns
    ]
    _write(folder / "access.log", lines, dirt, " ")


def ratings(folder: Path, records: int, dirt: float = 0) -> None:
    """User, movie, stars and Unix time, between tabs."""
    draw = Columns(records, 4)
    columns = rows(
        draw.skewed(range(1, 20_000)),
        draw.skewed(range(1, 5000), 3),
        draw.skewed([4, 3, 5, 2, 1]),
        draw.numbers(1_500_000_000, 1_700_000_000),
    )
    lines = [f"{user}\t{movie}\t{stars}\t{time}" for user, movie, stars, time in columns]
    _write(folder / "ratings.tsv", lines, dirt, "\t")


def weather(folder: Path, records: int, dirt: float = 0) -> None:
    """Daily readings in tenths, between commas and under a header. A missing one is 9999."""
    draw = Columns(records, 5)
    columns = rows(
        draw.skewed([f"{COUNTRIES[n % 8]}W{n:08}" for n in range(800)], 1),
        draw.times(3650, "%Y%m%d"),
        draw.skewed([("TMAX", 0), ("TMIN", -250), ("PRCP", 0)], 1),
        draw.numbers(-4, 400),
        draw.skewed("1105923"),
    )
    lines = [
        f"{station},{day},{element},{9999 if value < 0 else value + offset},{quality}"
        for station, day, (element, offset), value, quality in columns
    ]
    _write(folder / "daily.txt", lines, dirt, ",", "station,date,element,value,quality\n")


def sales(folder: Path, records: int, dirt: float = 0) -> None:
    draw = Columns(records, 6)
    columns = rows(
        draw.times(730, "%Y-%m-%d"),
        draw.skewed(range(30_000)),
        draw.skewed(["example.org", "Mail.example", "post.example", ""]),
        draw.skewed(
            [f"{side} {n}" for n in range(25) for side in ("north mall", "são bento", "pier")]
        ),
        draw.skewed([*COUNTRIES, "us", " DE"]),
        draw.skewed(["Books", "Toys", '"Home, Garden"', "Music", "Sports", "Food", "Tools"]),
        draw.numbers(99, 50_000),
        draw.skewed(range(1, 10)),
        draw.skewed(["", "", "0.05", "0.1", "0.25"]),
        draw.skewed(["Visa", "Cash", "MasterCard", "Amex"]),
        draw.skewed(["delivered"] * 4 + ["shipped", "cancelled", "returned"]),
    )
    lines = [
        f"{order},{day},C{who:05},{host and f'user{who}@{host}'},{store},{country},{category},"
        f"{cents / 100:.2f},{','.join(map(str, rest))}"
        for order, (day, who, host, store, country, category, cents, *rest) in enumerate(columns)
    ]
    header = (
        "order_id,date,customer_id,email,store,country,category,"
        "price,quantity,discount,payment,status\n"
    )
    _write(folder / "sales.csv", lines, dirt, ",", header)


def events(folder: Path, records: int, dirt: float = 0) -> None:
    """Only some events have a device, tags, a referrer or items."""
    draw, dice = Columns(records, 7), random.Random(7)
    topics = [f"{word}{n}" for n in range(100) for word in ("Sale", "news", "DIY")]
    columns = rows(
        draw.times(30, "%Y-%m-%dT%H:%M:%SZ"),
        draw.skewed(["view", "view", "click", "search", "purchase"]),
        draw.skewed(range(50_000)),
        draw.numbers(0, 2000),
        draw.skewed(["Android", "iOS", "Windows", "Linux", None]),
        draw.skewed([None, "https://www.example.org/a?b=1", "https://news.example/today", ""]),
    )
    lines = []
    for number, (time, kind, who, ms, system, referrer) in enumerate(columns):
        user = {"id": who, "country": COUNTRIES[who % 8], "premium": who % 5 == 0}
        event = {"id": number, "time": time, "type": kind, "user": user, "ms": ms or None}
        if system:
            event["device"] = {"os": system, "mobile": system in ("Android", "iOS")}
        if referrer is not None:
            event["referrer"] = referrer
        if ms % 3:
            event["tags"] = dice.choices(topics, k=ms % 4)
        if kind == "purchase":
            skus = dice.choices(range(2000), k=1 + ms % 3)
            event["items"] = [{"sku": f"S{n}", "cents": 99 + n * 5, "qty": 1 + n % 3} for n in skus]
        if dice.random() < dirt:
            spoilt = dice.choice([event, user])
            spoilt[dice.choice(list(spoilt))] = dice.choice([None, 1.5, 2**70, True, [], *NOISE])
        lines.append(json.dumps(event))
    _write(folder / "events.jsonl", lines, dirt, ", ")


def trips(folder: Path, records: int, dirt: float = 0) -> None:
    """Taxi rides. Damage is a null, which `passengers` also has when it is clean."""
    draw = Columns(records, 8)
    chance = draw.random
    second = np.timedelta64(1, "s")
    pickup = np.datetime64(START, "us") + np.sort(chance.integers(0, 90 * 86400, records)) * second
    miles = chance.exponential(3, records).round(2)
    fare = (3 + 2.5 * miles + chance.integers(-3, 6, records)).round(2)
    columns = {
        "vendor": draw.skewed(["Yellow", "Green", "Checker"]),
        "pickup": pickup,
        "dropoff": pickup + (miles * 200 + chance.integers(-20, 600, records)).astype(int) * second,
        "passengers": draw.skewed([1, 1, 2, 3, 4, 0, None]),
        "miles": miles,
        "from_zone": draw.skewed(range(1, 120)),
        "to_zone": draw.skewed(range(1, 120)),
        "payment": draw.skewed(["card", "cash", "dispute"]),
        "fare": fare,
        "tip": (fare * chance.choice([0, 0.1, 0.15, 0.2], records)).round(2),
    }
    table = pa.table(
        {name: pa.array(data, mask=chance.random(records) < dirt) for name, data in columns.items()}
    )
    pq.write_table(table, folder / "trips.parquet", row_group_size=100_000)


def _write(file: Path, lines: list[str], dirt: float, separator: str, header: str = "") -> None:
    dice = random.Random(0)
    for place in dice.sample(range(len(lines)), int(dirt * len(lines))):
        fields = lines[place].split(separator)
        at, noise = dice.randrange(len(fields)), dice.choice(NOISE)
        cut_short, spoilt = fields[:at], [*fields[:at], noise, *fields[at + 1 :]]
        lines[place] = separator.join(dice.choice([cut_short, spoilt, spoilt, [*fields, noise]]))
    file.write_text(header + "\n".join(lines) + "\n", encoding="utf-8")


GENERATORS: dict[str, Callable[..., None]] = {
    make.__name__: make for make in (text, log, ratings, weather, sales, events, trips)
}
