"""What is fitted to a bundle later on: JSON files that are added by name and never replaced."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from earmark_core.errors import EarmarkError, some
from earmark_core.files import read_json, to_json, write_text


class Records:
    def __init__(self, bundle: Path, kind: str) -> None:
        self.bundle, self.kind = bundle, kind
        self.folder = bundle / f"{kind.replace(' ', '-')}s"

    def names(self) -> list[str]:
        """From the oldest to the newest."""
        return list(self._files())

    def read(self, name: str | None = None) -> dict[str, Any] | None:
        """The named record, or the newest; None if there is none."""
        files = self._files()
        if name is not None and name not in files:
            raise EarmarkError(
                f"{self.bundle} has no {self.kind} {name!r}; it has: {some(files, 20)}"
            )
        return read_json(files[name or list(files)[-1]]) if files else None

    def check_name(self, name: str | None) -> None:
        if name is not None and not re.fullmatch(r"[^\W\d][\w.+-]*", name):
            raise EarmarkError(
                f"{name!r}: start a name with a letter, and use no spaces or slashes"
            )
        if name in self._files():
            raise EarmarkError(f"{self.bundle} already has a {self.kind} named {name!r}")

    def add(self, record: Mapping[str, Any], name: str | None = None) -> str:
        """Store a record, and return its name, which by default is its number."""
        self.folder.mkdir(exist_ok=True)
        with FileLock(self.folder / ".lock"):
            self.check_name(name)
            numbers = [int(path.name.partition("-")[0]) for path in self._files().values()]
            number = max(numbers, default=0) + 1
            name = name or f"{number}"
            write_text(self.folder / f"{number:04d}-{name}.json", to_json(record))
        return name

    def _files(self) -> dict[str, Path]:
        paths = sorted(self.folder.glob("[0-9]*-*.json"))
        return {path.stem.partition("-")[2]: path for path in paths}
