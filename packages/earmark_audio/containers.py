"""Telling a truncated file by its container, since FFmpeg plays most as shorter clips."""

import io
import zlib
from collections.abc import Callable
from typing import BinaryIO, Literal

_HEAD = 4096
_SLACK = 8  # bytes; some writers count a chunk's own header, or padding that they leave out
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_OGG_HEADER, _OGG_LAST_PAGE = 27, 4


def find_damage(file: BinaryIO) -> str | None:
    """Why the file is not whole, if its container shows that."""
    head, size = file.read(_HEAD), file.seek(0, io.SEEK_END)
    if not size:
        return "the file is empty"
    if head.startswith(b"OggS"):
        return _ogg_damage(file)
    stated_size = _STATED_SIZE.get(head[:4]) or (_mp4 if head[4:8] == b"ftyp" else None)
    if stated_size and (stated := stated_size(head, file)) > size + _SLACK:
        return f"it is truncated: {size} of {stated} bytes"
    return None


def _length(field: bytes, order: Literal["big", "little"] = "big") -> int:
    """A size, or 0 for the values near a field's limits that writers leave if they cannot seek."""
    number = int.from_bytes(field, order)
    if len(field) == 8:
        return number if number < 2**62 else 0
    return 0 if min(abs(number - 2**31), 2**32 - number) <= 2**24 + 2**16 else number


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _riff(head: bytes, file: BinaryIO) -> int:
    """Of a WAV, only the samples count: the outer size is often a little wrong."""
    position = 12
    while head[8:12] == b"WAVE" and position + 8 <= len(head):
        length = _length(head[position + 4 : position + 8], "little")
        if head[position : position + 4] == b"data":
            return position + 8 + length
        position += 8 + length + length % 2
    return _length(head[4:8], "little") - 56


def _caf(head: bytes, file: BinaryIO) -> int:
    position, size = 8, file.seek(0, io.SEEK_END)
    while position < size and (chunk := _read(file, position, 12))[:4].isalpha():
        if not (length := _length(chunk[4:])) and chunk[:4] == b"data":
            break
        position += 12 + length
    return position


def _mp4(head: bytes, file: BinaryIO) -> int:
    """The end of the last box that holds or describes media; cameras append data of their own."""
    position, end, size = 0, 0, file.seek(0, io.SEEK_END)
    while position < size and len(box := _read(file, position, 16)) >= 8:
        length = int.from_bytes(box[:4])
        if (length := _length(box[8:]) if length == 1 else length) < 8:
            break
        position += length
        if box[4:8] in (b"mdat", b"moov", b"moof"):
            end = position
    return end


def _matroska(head: bytes, file: BinaryIO) -> int:
    """Live recorders state no size for the segment, so the elements inside it are followed."""
    position, size = 0, file.seek(0, io.SEEK_END)
    while position < size and len(element := _read(file, position, 12)) == 12:
        start = 9 - element[0].bit_length()  # leading zeros say how wide an id or a size is
        if start > 4 or (width := 9 - element[start].bit_length()) > 8:
            break
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(element[start : start + width]) & unknown
        position += start + width + (0 if length == unknown else length)
        if length != unknown and element.startswith(_MATROSKA_SEGMENT):
            break
    return position


def _flv(head: bytes, file: BinaryIO) -> int:
    position, size = int.from_bytes(head[5:9]) + 4, file.seek(0, io.SEEK_END)
    while position < size and (tag := _read(file, position, 4))[0] in (8, 9, 18):
        position += 15 + int.from_bytes(tag[1:])
    return position


def _asf(head: bytes, file: BinaryIO) -> int:
    start = head.find(_ASF_FILE_PROPERTIES)
    is_broadcast = int.from_bytes(head[start + 88 : start + 89]) & 1
    return 0 if start < 0 or is_broadcast else _length(head[start + 40 : start + 48], "little")


_STATED_SIZE: dict[bytes, Callable[[bytes, BinaryIO], int]] = {
    b"RIFF": _riff,
    b"RIFX": lambda head, _: _length(head[4:8]),
    b"FORM": lambda head, _: _length(head[4:8]),  # AIFF
    b"RF64": lambda head, _: _length(head[20:28], "little"),
    b"BW64": lambda head, _: _length(head[20:28], "little"),
    b"riff": lambda head, _: _length(head[16:24], "little"),  # Wave64
    b".snd": lambda head, _: _length(head[4:8]) + _length(head[8:12]),
    b"caff": _caf,
    b"FLV\1": _flv,
    bytes.fromhex("1a45dfa3"): _matroska,
    bytes.fromhex("3026b275"): _asf,
}


def _ogg_damage(file: BinaryIO) -> str | None:
    """Every page must be whole and pass its checksum, and every stream must have a last page.

    Opus is excused from the last page, as RFC 7845 tells readers to expect streams without one.
    """
    file.seek(0)
    unfinished: dict[bytes, bool] = {}  # by stream: whether it must have a last page
    while (header := file.read(_OGG_HEADER)).startswith(b"OggS"):
        lengths = file.read(header[-1])
        body = file.read(sum(lengths))
        if len(header) < _OGG_HEADER or len(lengths) < header[-1] or len(body) < sum(lengths):
            return "it is truncated: its last Ogg page is cut short"
        if _ogg_checksum(header[:22] + bytes(4) + header[26:] + lengths + body) != header[22:26]:
            return f"it is damaged: the Ogg page before byte {file.tell()} fails its checksum"
        unfinished.setdefault(stream := header[14:18], not body.startswith(b"OpusHead"))
        if header[5] & _OGG_LAST_PAGE:
            del unfinished[stream]
    if any(unfinished.values()) or (unfinished and header and not header.startswith(b"TAG")):
        return "it is truncated or damaged: its Ogg stream breaks off"
    return None


def _ogg_checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits mirrored, and without its two inversions."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4).translate(_MIRRORED)
