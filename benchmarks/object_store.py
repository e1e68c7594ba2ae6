"""Jobs from S3 to S3: `python -m benchmarks.object_store [WORK...] [PART...] [once]`.

A WORK is `word_count` or `sort`, and a PART is `near`, `far`, `ray` or `daft`. The default is all.
`far` adds 30 ms to each request, through a proxy. `once` takes one run for the median of three.

It needs root, for a private network, and conda-forge's minio-server. That shares the cores, and so
does the proxy. The tests' SeaweedFS would be all that is measured: it compresses what it stores.

The bare transfer fetches the input and stores the output, with botocore and eight threads. howdah's
time is its whole process. The peers' start-up is left out, and they write Parquet, having no writer
of plain lines. Every output is fetched and checked.
"""

import functools
import multiprocessing
import os
import secrets
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.compute
import pyarrow.parquet
from botocore.exceptions import BotoCoreError, ClientError

from benchmarks import answers, inputs
from benchmarks.harness import WORK, Run, Work, report, stopwatch, time_command
from tests.outside.network import private_network
from tests.outside.proxy import proxy_to
from tests.outside.s3 import KEY, PORT, SECRET, Folder, Server
from tests.waiting import wait_until

ROOT = Path(__file__).parent.parent
DAFT_PYTHON = WORK / "daft" / "bin" / "python"
DELAY_S = 0.03
THREADS = 8
PIECE_BYTES = 8 << 20
NO_REPORTS = {"DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0", "RAY_USAGE_STATS_ENABLED": "0"}

WORKS = {
    "word_count": (inputs.ascii_text, answers.check_word_count, "examples:wordcount"),
    "sort": (inputs.records, answers.check_sort, "examples:sort"),
}
PARTS = ("near", "far", "ray", "daft")

UrlRun = Callable[[str, str], float]  # Like `Run`, for URLs.


def in_threads(call: Callable[..., object], *columns: object) -> list:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(call, *columns))


def new_folder(server: Server) -> Folder:
    return Folder(server, "lake", f"{secrets.token_hex(4)}/")


def clear(folder: Folder) -> None:
    for name in folder.names():
        folder.server.client.delete_object(Bucket=folder.bucket, Key=folder.prefix + name)


def upload(source: Path, folder: Folder) -> None:
    """Store a folder's files in parts, with no pause between files."""
    client, files = folder.server.client, answers.data_files(source)

    def start(file: Path) -> dict:
        named = {"Bucket": folder.bucket, "Key": folder.prefix + file.name}
        return named | {"UploadId": client.create_multipart_upload(**named)["UploadId"]}

    def send(piece: tuple[Path, int]) -> dict:
        file, offset = piece
        # botocore would send `bytes` in small blocks, and only after a round trip for "Continue".
        data = bytearray(min(PIECE_BYTES, file.stat().st_size - offset))
        with file.open("rb") as reader:
            os.preadv(reader.fileno(), [data], offset)
        number = offset // PIECE_BYTES + 1
        reply = client.upload_part(**started[file], PartNumber=number, Body=data)
        return {"PartNumber": number, "ETag": reply["ETag"]}

    def complete(file: Path) -> None:
        own = [part for piece, part in zip(pieces, parts, strict=True) if piece[0] == file]
        client.complete_multipart_upload(**started[file], MultipartUpload={"Parts": own})

    started = dict(zip(files, in_threads(start, files), strict=True))
    pieces = [(file, at) for file in files for at in range(0, file.stat().st_size, PIECE_BYTES)]
    parts = in_threads(send, pieces)
    in_threads(complete, files)


def bare_transfer(source: Path, stored: Folder, output: Path) -> float:
    """Seconds to fetch `stored`, which holds `source`, and then to store `output`."""
    client, target = stored.server.client, new_folder(stored.server)

    def fetch(piece: tuple[str, int]) -> int:
        name, offset = piece
        span = f"bytes={offset}-{offset + PIECE_BYTES - 1}"
        reply = client.get_object(Bucket=stored.bucket, Key=stored.prefix + name, Range=span)
        return len(reply["Body"].read())

    sizes = {file.name: file.stat().st_size for file in answers.data_files(source)}
    with stopwatch() as watch:
        pieces = [
            (name, at) for name in stored.names() for at in range(0, sizes[name], PIECE_BYTES)
        ]
        answers.require(sum(in_threads(fetch, pieces)) == sum(sizes.values()), source)
        upload(output, target)
    clear(target)
    return watch.seconds


def as_lines(output: Path) -> None:
    """Turn a peer's Parquet into text, in files that are named for their first rows."""
    for file in answers.data_files(output):
        table = pyarrow.parquet.read_table(file)
        file.unlink()
        if not len(table):
            continue
        with (output / "lines").open("wb") as text:
            for batch in table.to_batches(100_000):
                columns = (column.cast("string") for column in batch.columns)
                lines = pyarrow.compute.binary_join_element_wise(*columns, "\t")
                text.write("\n".join([*lines.to_pylist(), ""]).encode())
        first = str(table[0][0])[:50].encode().hex()
        (output / "lines").rename(output / f"{first}-{file.stem}")


@dataclass
class OnS3:
    work: Work
    stored: Folder

    def time(self, who: str, run: UrlRun, runs: int = 1, is_parquet: bool = False) -> float:
        def run_and_fetch(_: Path, output: Path) -> float:
            target = new_folder(self.stored.server)
            seconds = run(self.stored.url + "/", target.url)
            output.mkdir()
            names = filter(None, target.names())  # Ray adds a marker for the folder itself.
            in_threads(lambda name: (output / name).write_bytes(target.get(name)), names)
            clear(target)
            if is_parquet:
                as_lines(output)
            return seconds

        return self.work.time(who, run_and_fetch, runs)


@contextmanager
def minio(folder: str) -> Iterator[Server]:
    account = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    env = os.environ | account | {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{PORT}"]
    command += ["--certs-dir", f"{folder}/certs", f"{folder}/data"]
    server = Server(f"http://127.0.0.1:{PORT}")

    def has_bucket() -> bool:
        with suppress(BotoCoreError, ClientError):
            return bool(server.bucket())
        return False

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(has_bucket)
            yield server
        finally:
            process.kill()


@contextmanager
def far_from(server: Server) -> Iterator[Server]:
    """The proxy has a process of its own, or it would share the bare transfer's interpreter."""
    spawn = multiprocessing.get_context("spawn")
    urls = spawn.Queue()
    process = spawn.Process(target=serve_proxy, args=[server.endpoint, urls], daemon=True)
    process.start()
    try:
        yield Server(urls.get(timeout=60))
    finally:
        process.kill()


def serve_proxy(endpoint: str, urls: multiprocessing.Queue) -> None:
    with proxy_to(endpoint, DELAY_S) as proxy:
        urls.put(proxy.url)
        signal.pause()


def howdah_run(job: str, env: dict[str, str]) -> Run:
    return lambda source, output: time_command(["howdah", "run", job, source, output], env)


def daft_run(name: str, source: str, output: str) -> float:
    command = [DAFT_PYTHON, "-m", "benchmarks.peers.daft_frame", name, source + "*", output]
    return float(subprocess.check_output(command, cwd=ROOT).split()[-1])


def ray_run(name: str, source: str, output: str) -> float:
    from benchmarks.peers import ray_data

    with ray_data.session(), stopwatch() as watch:
        getattr(ray_data, name)(source, output)
    return watch.seconds


def measure(name: str, parts: list[str], runs: int, server: Server) -> None:
    make_source, check, job = WORKS[name]
    work = Work(name.replace("_", " "), make_source(), check)
    s3 = OnS3(work, new_folder(server))
    upload(work.source, s3.stored)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        output = Path(folder, "out")
        howdah_run(job, {})(work.source, output)
        local = work.time("howdah, local", howdah_run(job, {}), runs)

        def against_bare(label: str, through: Server) -> float:
            stored = replace(s3.stored, server=through)
            bare = statistics.median(
                bare_transfer(work.source, stored, output) for _ in range(runs)
            )
            report(work.topic, f"the bare transfer, {label}", bare, "s")
            ours = s3.time(f"howdah, {label}", howdah_run(job, through.env), runs)
            work.ratio(f"howdah / (local + bare), {label}", ours / (local + bare), "at most 1.3")
            return ours

        if "far" in parts:
            with far_from(server) as far:
                against_bare("S3 with 30 ms a request", far)
        if set(parts) - {"far"}:
            ours = against_bare("S3", server)
    for part, who, run in (("ray", "Ray Data", ray_run), ("daft", "Daft", daft_run)):
        if part in parts:
            theirs = s3.time(f"{who}, S3", functools.partial(run, name), is_parquet=True)
            work.ratio(f"{who} / howdah, S3", theirs / ours, "at least 2")
    clear(s3.stored)


def install_daft() -> None:
    subprocess.run(
        ["uv", "venv", "--quiet", "--allow-existing", DAFT_PYTHON.parents[1]], check=True
    )
    install = ["uv", "pip", "install", "--quiet", "--python", DAFT_PYTHON, "--group", "daft"]
    subprocess.run(install, cwd=ROOT, check=True)


def main(words: list[str]) -> None:
    if unknown := set(words) - {*WORKS, *PARTS, "once"}:
        sys.exit(f"There is no {min(unknown)}. Choose from: {', '.join([*WORKS, *PARTS])}.")
    if not shutil.which("minio"):
        sys.exit("This benchmark needs an S3 server: install conda-forge's minio-server.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the servers end too.
    parts = [part for part in PARTS if part in words] or list(PARTS)
    WORK.mkdir(parents=True, exist_ok=True)
    if "daft" in parts:
        install_daft()
    with (
        private_network(),
        tempfile.TemporaryDirectory(dir=WORK) as folder,
        minio(folder) as server,
    ):
        for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
            del os.environ[variable]
        os.environ.update(server.env | NO_REPORTS)
        for name in [name for name in WORKS if name in words] or WORKS:
            measure(name, parts, 1 if "once" in words else 3, server)


if __name__ == "__main__":
    main(sys.argv[1:])
