"""Finding a corpus's files by name, wherever unpacking by hand has put them."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from earmark_core.errors import EarmarkError, some
from earmark_core.media import MEDIA_SUFFIXES, is_media, walk_files

_SEARCH_DEPTH = 4


class Tree:
    """The files below a folder. Names and patterns ignore case.

    Paths are absolute, so a folder of the layout still counts if it is the root or above it.
    """

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise EarmarkError(f"{root}: no such folder")
        self.root = Path(os.path.normpath(root.absolute()))
        self._paths: dict[str, list[str]] = defaultdict(list)
        for entry in walk_files(self.root):
            self._paths[_plain(entry.name)].append(entry.path)

    def named(self, pattern: str) -> list[Path]:
        """The files whose whole name matches a regular expression."""
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        found = (path for name, paths in self._paths.items() if matches(name) for path in paths)
        return [Path(path) for path in sorted(found)]

    def holds(self, pattern: str) -> bool:
        return any(map(re.compile(pattern, re.IGNORECASE).fullmatch, self._paths))

    def media(self) -> list[Path]:
        return [path for path in self.named(".+") if is_media(path.name)]

    def require(self, pattern: str, what: str) -> list[Path]:
        if not (found := self.named(pattern)):
            raise self.lacks(what)
        return found

    def lacks(self, what: str) -> EarmarkError:
        return EarmarkError(f"{self.root} holds no {what}")

    def only(self, paths: list[Path], what: str) -> Path:
        if not paths:
            raise self.lacks(what)
        if len(paths) > 1:
            raise EarmarkError(f"{self.root} holds more than one {what}: {some(paths)}")
        return paths[0]

    def one(self, name: str) -> Path:
        return self.only(self.named(re.escape(name)), name)

    def find(self, ending: str) -> Path | None:
        """The one file whose path ends in these folders and this name."""
        found = self._ending_in(ending)
        return self.only(found, ending) if found else None

    def find_media(self, ending: str) -> Path | None:
        """As `find`, for a name that lacks its audio or video suffix."""
        found = [path for suffix in MEDIA_SUFFIXES for path in self._ending_in(ending + suffix)]
        return self.only(sorted(found), ending) if found else None

    def file(self, ending: str) -> Path:
        """As `find`; a missing file gets a path too, under which `prepare` reports it."""
        return self.find(ending) or self.root / ending

    def _ending_in(self, ending: str) -> list[Path]:
        tail = "/" + _plain(ending)
        alike = self._paths.get(tail.rpartition("/")[2], ())
        return [Path(path) for path in alike if _plain(path).endswith(tail)]


def locate(root: Path, pattern: str) -> Path | None:
    """The shallowest match of a glob, which archives often put a few folders down."""
    if not root.is_dir():
        raise EarmarkError(f"{root}: no such folder")
    for depth in range(_SEARCH_DEPTH):
        found = sorted(p for p in root.glob("*/" * depth + pattern) if "__MACOSX" not in p.parts)
        if len(found) > 1:
            raise EarmarkError(f"{root} holds more than one {pattern}: {some(found)}")
        if found:
            return found[0]
    return None


def _plain(path: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", path).casefold().replace(os.sep, "/")
