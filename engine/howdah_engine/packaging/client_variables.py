"""Finds which environment variables the client has changed, and which of those must not travel."""

import os
import re
import sys
from collections.abc import Iterable
from functools import cache

from howdah_common.conf.masking import masked

# An endpoint counts too: a node would send its own credentials there.
_CLOUD_CREDENTIAL = re.compile(
    r"(AWS|AZURE|ARM|GOOGLE|GCP|GCS|CLOUDSDK|S3|OSS)_(\w*_)?"
    r"(KEY|PROFILE|ROLE|CLIENT|TENANT|CONNECTION|CERTIFICATE|IDENTITY|ENDPOINT|CONFIG)"
    r"|FSSPEC_|STORAGE_EMULATOR_HOST"
)
# Python, pytest and notebooks set these for the client's own use.
_CLIENTS_OWN = frozenset({"LC_CTYPE", "MPLBACKEND", "OLDPWD", "PWD", "PYTEST_CURRENT_TEST"})
_ASSIGNMENT = re.compile(r"""environ(?:\.setdefault\(|\[(?=[^\]]{1,200}\]\s*=[^=]))["'](\w+)""")
_MIN_SECRET_CHARACTERS = 16  # A shorter one may be a part of any text by chance.

# A variable that is put back must travel too: an embedded cluster may have started in between.
_ever_changed: set[str] = set()
_at_import = dict(os.environ)


def changed_variables(
    sources: Iterable[str], is_script: bool
) -> tuple[dict[str, str | None], list[str]]:
    """Return the changed variables that travel, and the names of those that stay as secrets.

    A removed variable has the value None. One that the `sources` assign counts as changed, even if
    the shell had given it that value.
    """
    now, before = dict(os.environ), _at_start() if is_script else _at_import
    _ever_changed.update(name for name in {*now, *before} if now.get(name) != before.get(name))
    assigned = {name for text in sources for name in _ASSIGNMENT.findall(text)} & now.keys()
    names = sorted((_ever_changed - _CLIENTS_OWN) | assigned)
    names = [name for name in names if not name.startswith("HOWDAH_CACHE_")]  # No task needs them.
    shown = masked(now) if names else now
    hidden = {name for name in now if shown[name] != now[name]}
    secrets = [now[name] for name in hidden if len(now[name]) >= _MIN_SECRET_CHARACTERS]
    hidden |= {name for name in now if name.startswith("HOWDAH_") or _CLOUD_CREDENTIAL.match(name)}
    hidden |= {name for name in names if any(secret in now.get(name, "") for secret in secrets)}
    travelling = {name: now.get(name) for name in names if name not in hidden}
    return travelling, [name for name in names if name in hidden]


@cache
def _at_start() -> dict[str, str]:
    """Ask the system for them, since a script may set variables before it imports howdah."""
    if "setproctitle" in sys.modules:  # It writes over that memory.
        return _at_import
    import psutil  # `howdah run` does without it, since it imports this before the job file.

    return dict(psutil.Process().environ())
