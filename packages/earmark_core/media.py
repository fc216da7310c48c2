"""Finding audio and video files, and naming them."""

import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from earmark_core.errors import EarmarkError
from earmark_core.urls import Location

_AUDIO = (
    ".wav .flac .mp3 .ogg .oga .opus .m4a .aac .amr .awb .aif .aiff .au .caf .sph .wma .wv .w64 "
    ".mka .spx .ac3 .g722 .gsm"
)
_VIDEO = ".mp4 .m4v .mov .mkv .webm .avi .wmv .flv .mpg .mpeg .3gp"
MEDIA_SUFFIXES = frozenset(f"{_AUDIO} {_VIDEO}".split())


@dataclass(frozen=True)
class Part:
    """A media file that lies inside another file, and is read as a path is."""

    file: Path
    name: str

    def read_bytes(self) -> bytes:
        raise NotImplementedError

    def open(self, mode: str = "rb") -> io.BytesIO:
        return io.BytesIO(self.read_bytes())

    def stat(self) -> os.stat_result:
        return self.file.stat()

    def is_file(self) -> bool:
        return self.file.is_file()

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix

    def __str__(self) -> str:
        return f"{self.file}/{self.name}"


def find_media(folder: Path) -> list[Path]:
    """Every audio or video file below a folder, in a stable order, without hidden files."""
    found = [Path(entry.path) for entry in walk_files(folder) if is_media(entry.name)]
    if not found:
        raise EarmarkError(f"{folder} holds no audio or video files")
    return found


def is_media(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in MEDIA_SUFFIXES  # noqa: PTH122


def walk_files(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[os.DirEntry[str]]:
    """The files below a folder, by name, without those that systems and archivers add."""
    if folder.resolve() in ancestors:  # a link back up the tree
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "lost+found"):
            continue
        if entry.is_dir():
            yield from walk_files(Path(entry.path), (*ancestors, folder.resolve()))
        else:
            yield entry


def file_ids(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its suffix; where names clash, its folder and then its suffix."""
    ids = [path.stem for path in paths]
    if len(set(ids)) == len(ids):
        return ids
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = os.path.commonpath([path.parent for path in absolute])
    relative = [path.relative_to(root) for path in absolute]
    for longer in ([path.with_suffix("") for path in relative], relative):
        uses = Counter(ids)
        ids = [i if uses[i] == 1 else p.as_posix() for i, p in zip(ids, longer, strict=True)]
    return ids


def distinct_ends(places: Sequence[Location], what: str) -> list[str]:
    """The ends of the paths, as long as is needed to tell them apart."""
    paths = [place.resolve().parts for place in places]
    for length in range(1, max(map(len, paths), default=0) + 1):
        names = ["/".join(parts[-length:]) for parts in paths]
        if len(set(names)) == len(names):
            return names
    raise EarmarkError(f"name at least one {what}, and none twice")
