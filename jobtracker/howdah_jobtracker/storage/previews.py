"""Has a short-lived process read each preview, so that no file can stall or swell the daemon."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
import time

from howdah_blockstore.client_protocol import Entry
from howdah_common.errors import Unavailable
from howdah_common.http.daemon import DaemonConfig
from howdah_common.sizes import format_size
from howdah_engine.protocol.previews import Preview

CPU_S = 5
WALL_S = 20.0
MEMORY_BYTES = 512 << 20
AT_ONCE = 2
KEPT = 16
RETRY_S = 10.0  # For how long a failure stands that may have been the store's.
# Libraries' own threads and memory pools would count against the limit.
_VARIABLES = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "ARROW_IO_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKIO_WORKER_THREADS": "1",
}
Key = tuple[str, str]  # A path, which may decide the format, and a version.


class Previews:
    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self._room = asyncio.Semaphore(AT_ONCE)
        self._reads: dict[Key, asyncio.Task[Preview]] = {}  # The oldest first.
        self._retry_at: dict[Key, float] = {}

    async def of(self, file: Entry) -> Preview:
        """Pages that refresh share one read, which goes on if they give up."""
        key = file.path, file.version
        if self._retry_at.get(key, float("inf")) < time.monotonic():
            self._forget(key)
        if key not in self._reads:
            if len(self._reads) >= KEPT:
                if not (done := [old for old, read in self._reads.items() if read.done()]):
                    raise Unavailable("Too many previews are being read. Try again shortly.")
                self._forget(done[0])
            self._reads[key] = asyncio.create_task(self._read(key, file.is_folder))
        return await asyncio.shield(self._reads[key])

    def could_not_read(self, file: Entry) -> bool:
        key = file.path, file.version
        is_recent = self._retry_at.get(key, 0) >= time.monotonic()
        return is_recent and self._reads[key].result().is_unreadable

    async def close(self) -> None:
        for read in self._reads.values():
            read.cancel()
        await asyncio.gather(*self._reads.values(), return_exceptions=True)

    def _forget(self, key: Key) -> None:
        del self._reads[key]
        self._retry_at.pop(key, None)

    async def _read(self, key: Key, is_table: bool) -> Preview:
        try:
            async with self._room:
                # A table's log is copied to disk, and a child that is killed cannot remove it.
                with tempfile.TemporaryDirectory(prefix="howdah-preview-") as scratch:
                    preview = await self._run_child(key[0], scratch)
        except TimeoutError:
            preview = Preview(problem=f"Its first bytes did not come within {WALL_S:g} s.")
        except OSError as error:
            preview = Preview(problem=f"No process could be started to read it: {error}.")
        else:
            # A table that is being copied in may have its log before its files.
            if not (preview.is_unreadable or (is_table and preview.problem)):
                return preview
        self._retry_at[key] = time.monotonic() + RETRY_S
        return preview

    async def _run_child(self, path: str, scratch: str) -> Preview:
        access = self._config.access
        orders = {"namenode": self._config.namenode, "token": access.token, "ca": access.ca_file}
        orders |= {"path": path}
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.preview_child"),
            *(str(CPU_S), str(MEMORY_BYTES)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=os.environ | _VARIABLES | {"TMPDIR": scratch},
        )
        try:
            async with asyncio.timeout(WALL_S):
                output, _ = await child.communicate(json.dumps(orders).encode())
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        *whole_lines, _ = output.split(b"\n")
        preview = Preview.check(json.loads(whole_lines[-1])) if whole_lines else Preview()
        if not child.returncode:
            return preview
        problem = (
            f"Its first records cannot be read within {CPU_S} s and {format_size(MEMORY_BYTES)}, "
            "the limits of a preview. Try `howdah head`."
        )
        return preview.model_copy(update={"problem": problem})
