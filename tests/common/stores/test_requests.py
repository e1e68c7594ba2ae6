"""What goes over the wire to S3: how much, how many at once, and again after a fault."""

import io
import itertools
import random
import threading
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah_common.errors import FileChanged, Unavailable, UsageError
from howdah_common.fs.filesystem import Span
from howdah_common.stores import s3_requests
from howdah_common.stores.objects import in_parallel
from howdah_common.stores.uploading import PART_BYTES
from howdah_engine.formats import Parquet, Text
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan.listing import list_inputs
from howdah_engine.plan.splits import read_records
from tests.outside.proxy import CUT_BODY, DROP_REPLY, DROP_REQUEST

MIB = 1 << 20
FAULTS = [(503, "SlowDown"), 500, CUT_BODY, DROP_REQUEST, DROP_REPLY]


def fail_each_once(proxy):
    """Every distinct request meets a fault, and its repeat none."""
    seen, faults = set(), itertools.cycle(FAULTS)

    def fault(request):
        key = request.method, request.path, str(request.query), request.headers.get("Range")
        is_new = key not in seen
        seen.add(key)
        return next(faults) if is_new else None

    proxy.fault = fault


def meet(proxy, count, method):
    """The first `count` such requests are held until all of them have come."""
    barrier, numbers = threading.Barrier(count, timeout=20), itertools.count()

    def hold(request):
        if request.method == method and "list-type" not in request.query and next(numbers) < count:
            barrier.wait()

    proxy.fault = hold
    return barrier


def test_listing_is_paged_through_faults_and_takes_no_call_for_each_file_or_folder(fs, s3, proxy):
    names = [f"t/day={n % 250:03}/part-{n:05}" for n in range(2500)]
    markers = ["t/", "t/day=000/", "t/day=001_$folder$", "t/empty_$folder$"]
    list(in_parallel(lambda name: s3.put(name, "" if name in markers else "x"), names + markers))
    days = "t/{" + ",".join(f"day={n:03}" for n in range(200)) + "}"
    for pattern, count in [("t", 2500), ("t/*", 2500), ("t/day=1*/part-*", 1000), (days, 2000)]:
        proxy.requests.clear()
        [listing] = list_inputs(fs, [f"{s3.url}/{pattern}"])
        assert len({file.path for file in listing.files}) == len(listing.files) == count
        assert len(proxy.requests) < (10 if pattern == "t" else 40)
    fail_each_once(proxy)
    [listing] = list_inputs(fs, [f"{s3.url}/t"])
    assert [file.path for file in listing.files] == [f"{s3.url}/{name}" for name in sorted(names)]
    assert not listing.warnings
    proxy.fault = lambda _: None
    proxy.requests.clear()
    fs.delete(f"{s3.url}/t")
    assert s3.names() == [] and len(proxy.requests) < 10


def test_a_table_with_a_log_is_refused_also_from_within(fs, s3):
    s3.put("delta/_delta_log/0.json", "{}")
    s3.put("delta/day=1/part-0", "x")
    for path in ("delta", "delta/day=1", "delta/day=1/part-0", "*/day=*"):
        with pytest.raises(BadInput, match="Delta Lake"):
            list_inputs(fs, [f"{s3.url}/{path}"])


def test_faults_lose_and_double_nothing(fs, s3, proxy):
    lines = [f"{n:07} {'x' * 100}" for n in range(2 * PART_BYTES // 100)]
    fail_each_once(proxy)
    store = fs.of(s3.url)
    with fs.create(f"{s3.url}/lines") as file:
        file.write("\n".join(lines).encode())
    assert list(read_records(fs, f"{s3.url}/lines", Text())) == lines
    for number in range(len(FAULTS)):
        version = store.put(f"{s3.url}/lock-{number}", b"mine", new=True)
        assert version == store.head(f"{s3.url}/lock-{number}").version
    reads = [r for r in proxy.requests if r.method == "GET" and r.path.endswith("/lines")]
    assert len({request.headers["If-Match"] for request in reads}) == 1


def test_a_store_that_stays_down_ends_the_waiting(fs, s3, proxy, monkeypatch):
    monkeypatch.setattr(s3_requests, "PATIENCE_S", 0.5)
    proxy.fault = lambda _: (503, "SlowDown")
    with pytest.raises(Unavailable, match="keeps answering SlowDown"):
        fs.of(s3.url).put(f"{s3.url}/a", b"")
    assert 2 < len(proxy.requests) < 10


def test_an_object_that_changes_or_goes_fails_its_reader(fs, s3):
    path = s3.put("a", bytes(4 * MIB))
    with fs.open(path) as replaced, fs.open(path) as deleted:
        replaced.read(10)
        s3.put("a", b"1" * 4 * MIB)
        with pytest.raises(FileChanged, match="changed while the job ran"):
            replaced.read()
        fs.delete(path)
        with pytest.raises(FileChanged):
            deleted.read()


def test_ranges_and_parts_go_side_by_side_in_bounded_memory(fs, s3, proxy, monkeypatch):
    def served_bytes():
        return sum(request.served_bytes for request in proxy.requests if request.status == 206)

    chunk, path = random.Random(1).randbytes(MIB), f"{s3.url}/big"
    barrier = meet(proxy, 3, "PUT")
    with fs.create(path) as file:
        for _ in range(26):
            file.write(chunk)
    assert not barrier.broken
    span, barrier = Span(path, fs.status(path).version, 0, 26 * MIB), meet(proxy, 3, "GET")
    proxy.requests.clear()
    fs.read_ahead([span], 4 * MIB)
    with fs.open(path, span.version) as file:
        for done in range(1, 27):
            assert file.read(MIB) == chunk
            assert served_bytes() <= (done + 4) * MIB
    assert not barrier.broken
    assert served_bytes() == 26 * MIB

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.server.endpoint)  # The proxy's memory is ours too.
    store = type(fs.of(path))()
    tracemalloc.start()
    try:
        with store.create(f"{s3.url}/bigger") as file:
            for _ in range(120):
                file.write(chunk)
        assert tracemalloc.get_traced_memory()[1] < 5 * PART_BYTES
    finally:
        tracemalloc.stop()


def test_small_objects_are_fetched_ahead_with_one_request_each(fs, s3, proxy):
    list(in_parallel(lambda n: s3.put(f"in/{n:03}", f"{n}\n" * (n % 10)), range(100)))
    barrier = meet(proxy, 20, "GET")
    records = list(read_records(fs, f"{s3.url}/in", Text()))
    assert records == [str(n) for n in range(100) for _ in range(n % 10)]
    assert not barrier.broken
    assert sum("/in/" in request.path for request in proxy.requests) == 90


def parquet_bytes(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def test_parquet_fetches_only_the_columns_that_it_needs(fs, s3, proxy):
    chance = random.Random(1)
    columns = {f"c{n}": [chance.randbytes(100) for _ in range(12_000)] for n in range(10)}
    columns["s"] = [{"a": n, "b": [n]} for n in range(12_000)]
    table = pa.table(columns)
    data = parquet_bytes(table, row_group_size=4000)
    path = s3.put("wide.parquet", data)
    for names, share in [(["c2", "s", "c7"], 0.24), (None, 1.02)]:
        proxy.requests.clear()
        rows = list(read_records(fs, path, Parquet(columns=names)))
        assert rows == table.select(names or table.column_names).to_pylist()
        reads = [request for request in proxy.requests if "Range" in request.headers]
        assert sum(request.served_bytes for request in reads) < share * len(data)
        assert len(reads) <= 13


def test_a_damaged_footer_is_told_as_on_a_disk(fs):
    """Arrow aborts the process if it is asked where a damaged column lies."""
    table = pa.table({"a": range(50), "b": [str(n) for n in range(50)], "c": [[1.5]] * 50})
    data, refused = parquet_bytes(table, store_schema=False), 0
    for offset in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data) - 8):
        damaged = data[:offset] + bytes([data[offset] ^ 6]) + data[offset + 1 :]
        fs.of("memory://lake").put("memory://lake/damaged", damaged)
        try:
            list(read_records(fs, "memory://lake/damaged", Parquet()))
        except (BadInput, UsageError):
            refused += 1
    assert refused > 50
