"""Addresses of remote datasets. Their passwords and signatures are sent, and never shown."""

import io
import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NoReturn
from urllib.parse import urlsplit

from earmark_core.errors import EarmarkError

REMOTES = "EARMARK_REMOTES"

_START = r"(https?:/|s3:/|gs:/|[a-z][a-z0-9]{1,15}:/(?=/))/?"  # `Path` leaves one slash of the two
_LOGIN = r"""(?:[^\s"/:?\[]+:(?!\d+(?:[/?]|$))[^\s"]*@|[^\s"/?]*@)?"""
_IS_URL = re.compile(_START, re.IGNORECASE)
_IN_TEXT = re.compile(
    rf"""\b{_START}{_LOGIN}([^\s"?#]*)(?:[?#](?:[^\s"']|'(?=\w))*)?""", re.IGNORECASE
)
_WAY_UP = re.compile(r"%2e|%2f|%5c|\\", re.IGNORECASE)  # once a server has decoded it
_given: dict[str, "Url"] = {}


def redact(value: Any) -> Any:
    """Text, or the text within lists and mappings, with no login or query in any URL."""
    if isinstance(value, Mapping):
        return {redact(key): redact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact(item) for item in value]
    if isinstance(value, str | PurePath) and _IN_TEXT.search(str(value)):
        return _IN_TEXT.sub(r"\1/\2", str(value))
    return value


@dataclass(frozen=True)
class Url:
    """As much of `Path` as reading needs. The login and query pass to every file below it."""

    scheme: str
    host: str
    route: str
    login: str = field(default="", repr=False, compare=False)
    query: str = field(default="", repr=False, compare=False)

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            parts = urlsplit(_IS_URL.sub(r"\1/", text, count=1))
            valid = bool(parts.hostname) and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise EarmarkError(f"{redact(text)} is not a valid URL; percent-encode any password")
        login, _, host = parts.netloc.rpartition("@")
        url = cls(parts.scheme, host, "", login, parts.query) / parts.path.lstrip("/")
        if url.scheme not in ("http", "https", "s3"):
            raise EarmarkError(f"{url}: a URL must begin with http://, https:// or s3://")
        if url.scheme == "s3" and (login or url.query):
            raise EarmarkError(f"{url}: S3 credentials come from the AWS settings, not the URL")
        return url

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.route}"

    def __truediv__(self, name: str) -> "Url":
        return replace(self, route=posixpath.normpath(f"{self.route}/{name}").rstrip("/"))

    def __fspath__(self) -> NoReturn:
        raise EarmarkError(f"{self} is remote, and this needs a folder on disk")

    def with_secrets(self) -> str:
        login, query = self.login and f"{self.login}@", self.query and f"?{self.query}"
        return f"{self.scheme}://{login}{self.host}{self.route}{query}"

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(self.host + self.route).parts

    @property
    def name(self) -> str:
        return self.parts[-1]

    def resolve(self) -> "Url":
        return self

    absolute = resolve

    def open(self, mode: str = "rb") -> io.BytesIO:
        from earmark_core.fetching import fetch

        return io.BytesIO(fetch(self))

    def is_file(self) -> bool:
        from earmark_core.fetching import AbsentError, fetch

        try:
            fetch(self, 0, 1)
        except AbsentError:
            return False
        return True


Location = Path | Url


def is_url(place: object) -> bool:
    return isinstance(place, Url) or bool(_IS_URL.match(str(place)))


def as_location(place: Location | str) -> Location:
    """What the user named, also if `Path` has been at it. For stored text, use `follow`."""
    if isinstance(place, Url):
        return place
    if not is_url(place):
        return Path(place)
    url = Url.parse(str(place))
    _given[str(url)] = url
    return url


def local_path(place: Location | str) -> Path:
    if is_url(place):
        raise EarmarkError(f"{redact(str(place))}: only a dataset that is read may be a URL")
    return Path(place)


def follow(origin: Location, reference: str) -> Location:
    """Where a file in the folder `origin` points, if the user has agreed to go there.

    A remote file reaches its own host or bucket, and never the disk. Any other address must lie
    below one that the user gave, to this process or in the environment, and takes its secrets.
    """
    if not is_url(reference):
        return origin / reference
    url = Url.parse(reference)
    allowed = [replace(origin, route="")] if isinstance(origin, Url) else []
    allowed += [*_given.values(), *map(Url.parse, os.environ.get(REMOTES, "").split())]
    for root in allowed:
        disguised = root.route and _WAY_UP.search(url.route, len(root.route))
        if f"{url}/".startswith(f"{root}/") and not disguised:
            return replace(root, route=url.route)
    raise EarmarkError(f"{origin} reads from {url}; to allow that, add the URL to ${REMOTES}")
