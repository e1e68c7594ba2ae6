"""Kept work holds pickles, so only what its user signed may be loaded."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress

from howdah_common.errors import StorageError
from howdah_common.fs.cache_folder import default_cache_folder, make_private
from howdah_common.fs.durable import sync

KEY_VARIABLE = "HOWDAH_CACHE_KEY"
MIN_KEY_LENGTH = 16
SIGNATURE_BYTES = 32


def user_secret() -> str:
    """The key stays on the user's machine, wherever `HOWDAH_CACHE_DIR` puts the work."""
    secret, source = os.environ.get(KEY_VARIABLE), KEY_VARIABLE
    if not secret:
        path = default_cache_folder() / "keys" / "work"
        source = str(path)
        try:
            make_private(path.parent)
            if not path.exists():
                with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
                    draft.write(secrets.token_hex(32).encode())
                    sync(draft.fileno())
                    with suppress(FileExistsError):  # Another process made it first.
                        os.link(draft.name, path)
            secret = path.read_text(errors="replace").strip()
        except OSError as error:
            raise StorageError(
                f"its key cannot be kept in {path} ({error.strerror or error}), and "
                f"{KEY_VARIABLE} is not set"
            ) from None
    if len(secret) < MIN_KEY_LENGTH:
        raise StorageError(f"the key in {source} has fewer than {MIN_KEY_LENGTH} characters")
    return secret


def sign(secret: str, name: str, body: bytes) -> bytes:
    """The name is signed too, so that no entry can stand in for another."""
    return hmac.digest(os.fsencode(secret), b"%b\0%b" % (name.encode(), body), "sha256")
