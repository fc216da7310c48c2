"""Finding a corpus's files by name, wherever unpacking by hand has put them."""

import os
import re
from collections import defaultdict
from pathlib import Path

from earmark_core.errors import EarmarkError, some
from earmark_core.media import walk_files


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
            self._paths[entry.name.casefold()].append(entry.path)

    def named(self, pattern: str) -> list[Path]:
        """The files whose whole name matches a regular expression."""
        matches = re.compile(pattern, re.IGNORECASE).fullmatch
        found = (path for name, paths in self._paths.items() if matches(name) for path in paths)
        return [Path(path) for path in sorted(found)]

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
        tail = "/" + ending.casefold()
        alike = self._paths.get(tail.rpartition("/")[2], ())
        found = [Path(p) for p in alike if p.replace(os.sep, "/").casefold().endswith(tail)]
        return self.only(found, ending) if found else None

    def file(self, ending: str) -> Path:
        """As `find`; a missing file gets a path too, under which `prepare` reports it."""
        return self.find(ending) or self.root / ending
