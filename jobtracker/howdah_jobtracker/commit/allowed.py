"""Which URLs a lasting cluster opens for a job. It has credentials and mounts that users lack."""

import re
from urllib.parse import unquote

from howdah_common.errors import UsageError
from howdah_common.fs.filesystem import is_within
from howdah_common.fs.globs import expand_braces
from howdah_common.fs.urls import is_url, split_root
from howdah_common.stores.file_urls import PREFIX
from howdah_common.stores.shared_folders import can_hold_output, is_shared, refuse_escape
from howdah_engine.protocol.messages import JobRequest
from howdah_jobtracker.settings import ALLOWED_URLS, SHARED_FOLDERS, JobTrackerSettings


def check_urls(request: JobRequest, settings: JobTrackerSettings) -> None:
    """The request's URLs must be in their normal form. No URL is opened."""
    for url in filter(is_url, [*request.inputs, request.output]):
        root, rest = split_root(url)
        if "::" in root:
            raise UsageError(
                "A lasting cluster opens no chained URL, which is one with '::'. Name the files "
                "by their own URL, or run the job with no cluster set."
            )
        # A glob's braces can spell `..`, and so can %2e for a web server.
        if any(".." in re.split(r"[/\\]", unquote(path)) for path in expand_braces(rest)):
            raise UsageError(f"{url} has a '..' in it. Write the path without.")
        if root == PREFIX:
            _check_file(url, settings.shared_folders, is_output=url == request.output)
        elif not any(is_within(url, prefix) for prefix in settings.allowed_urls):
            raise UsageError(
                f"This cluster does not open {url}: it opens {_only(settings.allowed_urls)}. Its "
                f"operator can allow more, by starting it with -D {ALLOWED_URLS}=PREFIX,... A job "
                "cannot set that."
            )


def _check_file(url: str, folders: tuple[str, ...], is_output: bool) -> None:
    refuse_escape(folders, url)
    path = url.removeprefix(PREFIX)
    if not is_shared(path, folders):
        raise UsageError(
            f"{url} is not in the block store, nor in a folder that {SHARED_FOLDERS} lists. Copy "
            "it with `howdah fs -put`, or submit the job with `howdah run`, which copies it."
        )
    if is_output and not can_hold_output(path, folders):
        raise UsageError(f"The output {url} is a shared folder itself. Name a folder inside it.")


def _only(prefixes: tuple[str, ...]) -> str:
    return f"only URLs below {', '.join(prefixes)}" if prefixes else "no URLs"
