"""Reading remote files through fsspec, with retries, also in forked processes."""

import logging
import os
import tempfile
from base64 import b64encode
from functools import cache
from http.client import responses
from typing import IO, Any
from urllib.parse import quote, unquote_to_bytes

import aiohttp
import tenacity
import yarl
from fsspec.implementations.http import HTTPFileSystem

from earmark_core.errors import EarmarkError
from earmark_core.urls import Url, redact

log = logging.getLogger(__name__)

ATTEMPTS, FIRST_WAIT = 8, 0.5  # the waits double, and add up to about a minute
_CONNECT_SECONDS, _READ_SECONDS = 15, 60
_PAST_THE_END = 416
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_UNQUOTED = "/%:@!$&'()*+,;=?~"

_whole_files: dict[Url, IO[bytes]] = {}  # from servers that ignore ranges


class AbsentError(EarmarkError):
    """The file is missing or forbidden, which object stores do not tell apart."""


class _Http(HTTPFileSystem):
    """fsspec logs the addresses that it is given, so the query joins them only afterwards."""

    query = ""

    def encode_url(self, url: str) -> yarl.URL:
        plain = yarl.URL(url)
        route = quote("/" + url.split("/", 3)[3] + (self.query and f"?{self.query}"), _UNQUOTED)
        return yarl.URL(f"{plain.origin()}{route}", encoded=True)


def fetch(url: Url, offset: int = 0, length: int | None = None) -> bytes:
    """A whole file, or a range of it, which is shorter if the file ends early."""
    if length is None:
        return _request(url)
    if url not in _whole_files:
        payload = _request(url, start=offset, end=offset + length)
        if len(payload) <= length:
            return payload
        _warn_of_whole_files(url.host)
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        copy.write(payload)
        copy.flush()
        _whole_files.setdefault(url, copy)
    return os.pread(_whole_files[url].fileno(), length, offset)


@cache
def _warn_of_whole_files(host: str) -> None:
    log.warning("%s ignores range requests, so whole shards are kept in temporary files", host)


def _request(url: Url, **limits: int) -> bytes:
    def warn(state: tenacity.RetryCallState) -> None:
        assert state.outcome is not None
        log.warning("%s: %s; trying again", url, _cause(state.outcome.exception(), url))

    system = _file_system(os.getpid(), url.scheme, url.login, url.query)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_WAIT) + tenacity.wait_random(0, FIRST_WAIT),
        before_sleep=warn,
        reraise=True,
    )
    try:
        return retrying(system.cat_file, str(url), **limits)
    except Exception as error:  # the libraries' own messages hold the whole address
        if _status(error) == _PAST_THE_END:
            return b""
        kind = AbsentError if _status(error) in (403, 404) else EarmarkError
        raise kind(f"{url}: cannot read it ({_cause(error, url)})") from None


@cache
def _file_system(process: int, scheme: str, login: str, query: str) -> Any:
    """One for each process, since its event loop's thread does not survive a fork."""
    if scheme == "s3":
        try:
            from s3fs import S3FileSystem
        except ImportError:
            raise EarmarkError(
                "S3 needs an extra: pip install '.[s3]' in Earmark's folder"
            ) from None
        system = S3FileSystem(
            skip_instance_cache=True, config_kwargs={"retries": {"total_max_attempts": 1}}
        )
        system.connect_timeout, system.read_timeout = _CONNECT_SECONDS, _READ_SECONDS
        system.retries = 1  # or three layers of retries would multiply
        return system
    headers = {"Accept-Encoding": "identity"}  # ranges count bytes as they are stored
    if login:
        pair = unquote_to_bytes(login if ":" in login else f"{login}:")
        headers["Authorization"] = f"Basic {b64encode(pair).decode()}"
    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_READ_SECONDS)
    options = {"timeout": timeout, "trust_env": True}
    system = _Http(client_kwargs=options, headers=headers, skip_instance_cache=True)
    system.query = query
    return system


def _status(error: BaseException | None) -> int | None:
    if isinstance(error, aiohttp.ClientResponseError):
        return error.status
    if isinstance(error, FileNotFoundError):
        return 404
    response = getattr(error and error.__cause__, "response", None)  # s3fs wraps botocore's error
    return response["ResponseMetadata"].get("HTTPStatusCode") if response else None


def _may_pass(error: BaseException) -> bool:
    if status := _status(error):
        return status in _PASSING_STATUSES
    kinds = {kind.__name__ for kind in type(error).__mro__}  # botocore's may not be installed
    broken = {"OSError", "ClientError", "ConnectionError", "HTTPClientError", "IncompleteReadError"}
    return bool(kinds & broken) and not kinds & {"ClientSSLError", "SSLError", "InvalidURL"}


def _cause(error: BaseException | None, url: Url) -> str:
    if status := _status(error):
        return f"{status} {responses.get(status, 'from the server')}"
    text = redact(str(error)) or type(error).__name__
    return text.replace(url.query, "") if url.query else text
