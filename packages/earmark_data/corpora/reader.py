"""What a corpus reader is, and how readers find files in hand-unpacked archives."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from pathlib import Path

from earmark_core.clip import ClipInfo
from earmark_core.errors import EarmarkError, some
from earmark_core.media import Part
from earmark_core.spans import Span

WHOLE_CLIP = (Span(0.0, inf),)  # `prepare` cuts spans to the clip's duration
_SEARCH_DEPTH = 4


@dataclass(frozen=True)
class Entry:
    """One clip of a corpus. `listed_at` names the file and line that list it, for errors."""

    path: Path | Part
    info: ClipInfo
    split: str | None = None
    listed_at: str | None = None

    @property
    def origin(self) -> str:
        return self.listed_at or str(self.path)


class CorpusReader:
    """Lists a corpus's clips without opening them.

    Args:
        spoof_is: Which of the labels 0 and 1 means spoof, where a corpus leaves that open.
    """

    def __init__(self, spoof_is: int | None = None) -> None:
        self.spoof_is = spoof_is

    def entries(self, source: Path) -> Iterable[Entry]:
        raise NotImplementedError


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
