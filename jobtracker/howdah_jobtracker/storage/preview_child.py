"""The process that reads one preview. Each line that it prints is a better one than the last."""

import json
import resource
import sys

from howdah_blockstore.mount import mount
from howdah_common.errors import HowdahError, StorageError, Unavailable
from howdah_common.http.access import Access
from howdah_common.users import current_user
from howdah_engine.plan import previewing
from howdah_engine.protocol.previews import Preview


def main(cpu_s: int, memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))
    resource.setrlimit(resource.RLIMIT_FSIZE, (memory_bytes, memory_bytes))
    if sys.platform == "linux":  # macOS refuses a limit below what a process has only reserved.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    orders = json.load(sys.stdin)
    access, conf = Access(orders["token"], orders["ca"]), {"howdah.store.patience": "0"}
    fs, raw = mount(orders["namenode"], access, current_user(), conf), Preview()
    try:
        file = fs.status(orders["path"])
        if not file.is_folder:
            _tell(raw := previewing.raw_preview(fs, file))
        if file.size_bytes or file.is_folder:
            _tell(previewing.preview(fs, file))
    except HowdahError as error:
        is_unreadable = isinstance(error, StorageError | Unavailable)
        _tell(raw.model_copy(update={"problem": str(error), "is_unreadable": is_unreadable}))


def _tell(preview: Preview) -> None:
    print(json.dumps(preview.model_dump()), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
