"""What a corpus reader is, and what it gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from pathlib import Path

from earmark_core.clip import ClipInfo
from earmark_core.media import Part
from earmark_core.spans import Span

WHOLE_CLIP = (Span(0.0, inf),)  # `prepare` cuts spans to the clip's duration


@dataclass(frozen=True, slots=True)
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
