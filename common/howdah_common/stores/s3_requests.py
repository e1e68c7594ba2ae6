"""Sends requests to S3 through botocore, repeats those that may yet work, and words the others.

A server's own message is never shown: some quote the request's key or signature.
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.loaders import Loader, create_loader
from botocore.parsers import ResponseParserError
from botocore.utils import parse_timestamp
from urllib3.exceptions import HTTPError

from howdah_common import errors
from howdah_common.fs.urls import split_root
from howdah_common.stores.objects import guard

PATIENCE_S = 60.0
# An endpoint that has never answered is more likely wrong than down.
FIRST_PATIENCE_S = 1.0
_BUSY = {"SlowDown", "RequestTimeout", "InternalError", "ConditionalRequestConflict", "BadDigest"}
_BAD_KEYS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"}
_BAD_REGION = {
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
    "InvalidRegion",
    "PermanentRedirect",
    "301",
}
_CREDENTIALS = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role"
)
_ENDPOINT = "Check AWS_ENDPOINT_URL and AWS_REGION, and that this machine can reach the store"

T = TypeVar("T")
# One that has made no client has read no settings yet, so each fork may take it as its own.
_unused_sessions: list[botocore.session.Session] = []


class ConditionFailed(errors.Conflict):
    """An object is not as a request's `If-Match` or `If-None-Match` demands."""


@cache
def _loader() -> Loader:
    return create_loader()


def preload() -> None:
    """Load all that a client needs, for forks to share. It asks for no credentials."""
    config = Config(signature_version=botocore.UNSIGNED, defaults_mode="legacy")
    with suppress(exceptions.BotoCoreError, ValueError):  # Each attempt will report it.
        _session().create_client("s3", config=config).close()
        _unused_sessions.append(_session())


def _session() -> botocore.session.Session:
    # botocore alone among AWS's tools overlooks AWS_REGION.
    region = ("region", ["AWS_REGION", "AWS_DEFAULT_REGION"], None, None)
    session = botocore.session.Session({"region": region})
    session.register_component("data_loader", _loader())
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_moment)
    return session


def _moment(value: Any) -> Any:
    """botocore's own parser takes 30 ms for each page of a listing."""
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return parse_timestamp(value)


class Requests:
    def __init__(self) -> None:
        config = Config(
            retries={"mode": "standard", "total_max_attempts": 1},  # It cannot repeat a cut body.
            connect_timeout=5,
            read_timeout=30,
            max_pool_connections=64,
            # Each body is signed with its SHA-256, and many stores lack the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            session = _unused_sessions.pop() if _unused_sessions else _session()
            self.client = session.create_client("s3", config=config)
        except ValueError:
            raise errors.UsageError(
                "The S3 endpoint or region is not valid. Write them as in "
                "AWS_ENDPOINT_URL=https://host:9000 and AWS_REGION=eu-west-1."
            ) from None
        except exceptions.BotoCoreError as error:
            raise _without_credentials(error) from None
        endpoint = urlsplit(self.client.meta.endpoint_url)
        self._endpoint = f"{endpoint.scheme}://{endpoint.netloc.rpartition('@')[2]}"
        self._has_answered = False

    def send(self, verb: str, path: str, request: Callable[[Any], T]) -> T:
        """Call `request` with the client until it works. `verb` is what it does to `path`."""
        started, pause_s = time.monotonic(), 0.05
        while True:
            guard.get()()
            try:
                result = self._send_once(verb, path, request)
            except errors.Unavailable:
                patience_s = PATIENCE_S if self._has_answered else FIRST_PATIENCE_S
                if time.monotonic() + pause_s > started + patience_s:
                    raise
                time.sleep(random.SystemRandom().uniform(pause_s / 2, pause_s))
                pause_s = min(2 * pause_s, 5.0)
            else:
                self._has_answered = True
                return result

    def _send_once(self, verb: str, path: str, request: Callable[[Any], T]) -> T:
        failed = f"Cannot {verb} {path}"
        try:
            return request(self.client)
        except exceptions.ClientError as error:
            self._has_answered = True
            if error.operation_name.startswith(("AssumeRole", "GetRole")):
                raise _without_credentials(error) from None
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            code = error.response.get("Error", {}).get("Code") or str(status)
            raise self.refusal(verb, path, status, code) from None
        except exceptions.SSLError:
            raise errors.Unreachable(
                f"{failed}: there is no secure connection to {self._endpoint}. Check whether it "
                "speaks http or https, and name a private authority's certificate in AWS_CA_BUNDLE."
            ) from None
        except exceptions.ConnectionError:
            raise errors.Unreachable(
                f"{failed}: {self._endpoint} does not answer. {_ENDPOINT}."
            ) from None
        except (exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError) as error:
            if isinstance(error.__context__, ValueError):  # It quotes the header, with the key.
                raise errors.AccessDenied(
                    "This machine's credentials for S3 hold a line break, or another character "
                    "that no request may. Set them again."
                ) from None
            raise errors.Unreachable(
                f"{failed}: the connection to {self._endpoint} keeps breaking. {_ENDPOINT}."
            ) from None
        except ResponseParserError:
            raise self.not_s3(verb, path) from None
        except (exceptions.ParamValidationError, UnicodeError):
            raise errors.UsageError(f"{path!r} is not a name that S3 allows.") from None
        except exceptions.BotoCoreError as error:
            raise _without_credentials(error) from None

    def not_s3(self, verb: str, path: str) -> errors.StorageError:
        return errors.StorageError(
            f"Cannot {verb} {path}: {self._endpoint} does not answer as S3 does. {_ENDPOINT}."
        )

    def refusal(self, verb: str, path: str, status: int, code: str) -> errors.HowdahError:
        failed, endpoint = f"Cannot {verb} {path}", self._endpoint
        if code in _BUSY or status == 429 or (status >= 500 and status not in (501, 507)):
            return errors.Unavailable(f"{failed}: {endpoint} keeps answering {code}. Try later.")
        if status == 412:
            return ConditionFailed(f"{failed}: another program has changed it.")
        if code == "NoSuchBucket":
            bucket = split_root(path)[0].removeprefix("s3://")
            return errors.StorageError(
                f"{failed}: {endpoint} has no bucket {bucket}. Check its name and "
                "AWS_ENDPOINT_URL, or create it."
            )
        if status == 404:
            return errors.PathNotFound(f"{path}: No such file or directory")
        if code in _BAD_REGION:
            return errors.StorageError(
                f"{failed}: its bucket is not in the region {self.client.meta.region_name} "
                f"({code}). Set AWS_REGION to the bucket's region."
            )
        if code in _BAD_KEYS:
            return errors.AccessDenied(
                f"{failed}: {endpoint} does not accept this machine's credentials ({code}). Check "
                "or renew AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile in use."
            )
        if code == "AccessDenied" or code in ("401", "403"):
            return errors.AccessDenied(
                f"{failed}: {endpoint} denies that to this machine's credentials. Ask the "
                "bucket's owner for the right, or choose other credentials, as with AWS_PROFILE."
            )
        if code.isdigit():
            return self.not_s3(verb, path)
        return errors.StorageError(
            f"{failed}: {endpoint} refused with {code}. Look that up in the store's manual."
        )


def _without_credentials(error: Exception) -> errors.AccessDenied:
    """Only some of these errors' texts are safe: others quote a file or a program's output."""
    if isinstance(error, exceptions.NoCredentialsError):
        cause = "This machine has no credentials for S3"
    elif isinstance(error, exceptions.ProfileNotFound | exceptions.PartialCredentialsError):
        cause = f"This machine's settings for S3 are incomplete. {error}"
    else:
        cause = f"This machine's credentials for S3 could not be loaded ({type(error).__name__})"
    return errors.AccessDenied(f"{cause}. {_CREDENTIALS}.")
