"""Brings a job's package to this node."""

import contextlib
import shutil
from collections.abc import Callable
from typing import BinaryIO

from howdah_common.errors import HowdahError, UsageError
from howdah_common.fs.os_errors import translating
from howdah_engine.protocol.package import unpack_package
from howdah_tasktracker.local.folders import JobFolder

_COPY_BYTES = 2 << 20


def install_package(open_package: Callable[[], BinaryIO], job: JobFolder) -> None:
    with translating(job.path):
        shutil.rmtree(job.package, ignore_errors=True)  # An earlier try may have left a part.
        job.path.mkdir(parents=True, exist_ok=True)
        try:
            with open_package() as source, job.package_file.open("wb") as copy:
                shutil.copyfileobj(source, copy, _COPY_BYTES)
            unpack_package(job.package_file, job.package)
        except (OSError, HowdahError):
            shutil.rmtree(job.package, ignore_errors=True)  # It may have filled the disk.
            raise
        except Exception as error:
            # Whatever a package sets off must not end the tracker: it would go round them all.
            raise UsageError(f"The job's package cannot be unpacked: {error!r}.") from error
        finally:
            with contextlib.suppress(OSError):
                job.package_file.unlink()
