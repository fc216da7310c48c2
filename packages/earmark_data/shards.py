"""WebDataset tar shards, written in order and read by position."""

import json
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from earmark_core.errors import EarmarkError
from earmark_core.files import atomic
from earmark_core.urls import Location, Url, follow

LOCATION_SCHEMA = pl.Schema(
    {"shard": pl.String, "offset": pl.Int64, "length": pl.Int64, "crc32": pl.UInt32}
)
HOME = "home"  # in a view's rows: the dataset that holds the shard


class ShardWriter:
    """`TarFile.addfile` copies and keeps each header, which slows down short clips."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name, self._size = file, name, 0

    def add(self, number: int, suffix: str, payload: bytes, about: object) -> dict[str, Any]:
        """Add one sample and return its location. Keys are numbers, as ids may hold dots."""
        offset = self._add_member(f"{number:09d}.{suffix}", payload)
        self._add_member(f"{number:09d}.json", json.dumps(about).encode())
        crc32 = zlib.crc32(payload)
        return {"shard": self._name, "offset": offset, "length": len(payload), "crc32": crc32}

    def _add_member(self, name: str, payload: bytes) -> int:
        member = tarfile.TarInfo(name)
        member.size = len(payload)
        header = member.tobuf(tarfile.GNU_FORMAT)
        offset = self._size + len(header)
        self._size += sum(
            map(self._file.write, (header, payload, bytes(-len(payload) % tarfile.BLOCKSIZE)))
        )
        return offset


def shard_name(number: int) -> str:
    return f"shard-{number:06d}.tar"


@contextmanager
def write_shard(path: Path) -> Iterator[ShardWriter]:
    with atomic(path) as scratch, scratch.open("wb", buffering=2**20) as file:
        yield ShardWriter(file, path.name)
        file.write(bytes(2 * tarfile.BLOCKSIZE))  # the end of an archive


def read_payload(folder: Location, location: Mapping[str, Any]) -> bytes:
    """The bytes at a location, checked against its checksum."""
    if home := location.get(HOME):
        folder = follow(folder, home)
    path = folder / Path(location["shard"]).name
    offset, length = location["offset"], location["length"]
    payload = _read_range(path, offset, length) if offset >= 0 and length > 0 else b""
    if len(payload) != length or zlib.crc32(payload) != location["crc32"]:
        raise EarmarkError(f"{path}: the shard is truncated or corrupt at {offset}")
    return payload


def _read_range(path: Location, offset: int, length: int) -> bytes:
    if isinstance(path, Url):
        from earmark_core.fetching import fetch

        return fetch(path, offset, length)
    try:
        if offset + length > path.stat().st_size:  # so devices and pipes are never opened
            return b""
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    except OSError as error:
        raise EarmarkError(f"{path}: cannot read this shard ({error.strerror})") from None
