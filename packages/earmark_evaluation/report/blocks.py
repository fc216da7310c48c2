"""What a report is made of, and how its figures are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from earmark_core.spans import Span

UNDEFINED = "undefined"


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1  # the rest are numbers, and are aligned to the right
    groups: Sequence[tuple[str, int]] = ()  # headings above the header, and the columns each spans


@dataclass(frozen=True)
class Measure:
    """A cell with its interval beneath it."""

    value: str
    interval: str
    marked: bool = False

    def __str__(self) -> str:
        return f"{self.value} {self.interval}"


@dataclass(frozen=True)
class Finding:
    """`section` is the title of the one that it links to."""

    kind: str
    headline: str
    evidence: str
    section: str | None = None


@dataclass(frozen=True)
class Figure:
    caption: str
    svg: bytes


@dataclass(frozen=True)
class ClipCard:
    """An excerpt with a player and a spectrogram. Times count from the excerpt's start."""

    title: str
    facts: str
    duration: float
    mp3: bytes
    spectrogram: bytes  # JPEG
    tracks: dict[str, Sequence[Span]]
    timeline: Sequence[tuple[float, float]] = ()  # time, and height from 0 to 1
    threshold: float | None = None  # as a height
    start: float = 0.0


Block = str | Table | Figure | ClipCard | Finding


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def percent(rate: float | None, interval: Sequence[float] | None = None) -> str:
    return number(rate, interval, "{:.2%}")


def number(
    value: float | None, interval: Sequence[float] | None = None, form: str = "{:.4f}"
) -> str:
    if value is None:
        return UNDEFINED
    limits = f" [{form.format(interval[0])}, {form.format(interval[1])}]" if interval else ""
    return form.format(value) + limits
