"""Output that appears whole or not at all, and never replaces earlier work unasked."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from earmark_core.errors import EarmarkError
from earmark_core.media import Part
from earmark_core.urls import Location, local_path

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOCK = ".lock"


def check_new_file(path: Path, overwrite: bool = False) -> None:
    """Fail before the work starts if its result could not be written."""
    if local_path(path).is_dir():
        raise EarmarkError(f"{path} is a folder; name a file to write")
    if path.exists() and not overwrite:
        raise EarmarkError(f"{path} exists; choose another path or pass --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)


def check_new_folder(path: Path) -> None:
    """Folders are never replaced, since they may hold anything."""
    if local_path(path).exists() and (not path.is_dir() or any(path.iterdir())):
        raise EarmarkError(f"{path} exists and is not empty; choose another path or remove it")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that becomes `path` on success."""
    path = path.resolve()
    scratch = path.with_name(_scratch_name(path, uuid.uuid4().hex[:12]))
    try:
        yield scratch
        _flush(scratch)
        scratch.replace(path)
    except Exception as error:
        # Writers name no file, or the scratch one, and Polars has its own kinds of error.
        named = str(getattr(error, "filename", None) or scratch)
        for code in _FULL if named.startswith(str(scratch)) else ():
            if os.strerror(code) in str(error):
                raise OSError(code, os.strerror(code), str(path)) from None
        raise
    finally:
        remove(scratch)


def _scratch_name(path: Path, writer: str) -> str:
    return f".{digest(path.name)[:8]}-{writer}.partial"


def _flush(path: Path) -> None:
    """A network drive may tell only now that it is full, and a crash must not empty a file."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())


def discard_scratch(path: Path) -> None:
    """Remove what killed writers of `path` left. The caller must be its only writer."""
    for scratch in path.parent.glob(_scratch_name(path, "*")):
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def work_folder(folder: Path, marker: str) -> Iterator[set[str]]:
    """Make or take over a folder for unfinished work, and keep other runs out of it.

    The file `marker` tells it from a user's folder. Yields the names of the folder's own files.
    """
    from filelock import FileLock, Timeout

    if not (folder / marker).exists():
        check_new_folder(folder)
        folder.mkdir(exist_ok=True)
        (folder / marker).touch()
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise EarmarkError(f"another run is working in {folder}") from None
    with lock:
        for scratch in list(folder.rglob(".*.partial")):
            remove(scratch)
        yield {marker, _LOCK}


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def to_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise EarmarkError(f"{path} is missing or damaged: {error}") from None


def digest(*parts: object) -> str:
    """A short, stable hash of bytes and JSON-like values."""
    hasher = hashlib.sha256()
    for part in parts:
        if not isinstance(part, bytes | memoryview):
            part = json.dumps(part, sort_keys=True, default=str).encode()
        hasher.update(len(part).to_bytes(8, "little"))
        hasher.update(part)
    return hasher.hexdigest()[:20]


def file_digest(path: Location) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path | Part) -> tuple[int, int] | None:
    """The size, and a time that changes with the file. None if it cannot be reached."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns


def check_format(path: Location, kind: str, found: object, supported: int) -> None:
    """Refuse stored data that is not a `kind`, or that a later release wrote."""
    if not str(found).isdecimal():
        raise EarmarkError(f"{path} is not an Earmark {kind}: it has no format version")
    if int(str(found)) > supported:
        raise EarmarkError(
            f"{path} is a {kind} of format {found}, and this release reads up to format "
            f"{supported}; upgrade Earmark"
        )
