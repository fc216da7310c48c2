"""Label files with a line for each clip, and spans written `start-end-label`."""

import re
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path
from typing import NamedTuple

from earmark_core.clip import ClipInfo
from earmark_core.delimited import read_lines
from earmark_core.errors import EarmarkError
from earmark_core.labels import Label, label_from_word
from earmark_core.spans import Span, merge_spans
from earmark_core.units import Seconds
from earmark_data.corpora.reader import Entry

_SPAN = re.compile(r"(\d+(?:\.\d*)?)-(\d+(?:\.\d*)?)-(\S+)")
_LETTERS = {"t": Label.BONAFIDE, "f": Label.SPOOF}  # true and false speech, not "is it fake?"
_ROUNDING = 0.01  # seconds


class Row(NamedTuple):
    """A line's cells after the id, sorted out."""

    label: Label
    spans: list[str]
    duration: Seconds | None = None


def read_span_labels(
    path: Path, audio: Path, split: str | None, layout: Callable[[list[str]], Row]
) -> Iterator[Entry]:
    """The listed clips, whose `<id>.wav` files lie in `audio`. `layout` raises ValueError."""
    started = False
    for number, line in enumerate(read_lines(path), 1):
        if not (cells := _split(line)):
            continue
        name, place = cells[0], f"{path}, line {number}"
        file = audio / f"{name}.wav"
        # A title or a header has no spans and names no clip, whereas a damaged row does either.
        if started := started or bool(_SPAN.search(" ".join(cells))) or file.exists():
            try:
                row = layout(cells[1:])
                info = ClipInfo(name, row.label, _spoofed(row))
            except ValueError as error:
                raise EarmarkError(f"{place}: {error}") from None
            yield Entry(file, info, split, place)
    if not started:
        raise EarmarkError(f"{path}: found no line with an id and spans written start-end-label")


def _split(line: str) -> list[str]:
    line = line.replace("\N{EN DASH}", "-").strip()
    if "." not in line and re.search(r"[\s;|]", line):
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)
    return re.findall(r'[^\s,;|"]+', line)


def _spoofed(row: Row) -> tuple[Span, ...]:
    spans, last = [], 0.0
    for text in row.spans:
        if not (match := _SPAN.fullmatch(text)):
            raise ValueError(f"cannot read the span {text!r}; write start-end-label, in seconds")
        start, end, word = float(match[1]), float(match[2]), match[3]
        if end < start:
            raise ValueError(f"the span {text!r} ends before it starts")
        if not (label := _LETTERS.get(word.casefold()) or label_from_word(word)):
            raise ValueError(f"the span {text!r} is not T, F, bonafide or spoof")
        last = max(last, end)
        if label == Label.SPOOF and start < end:
            spans.append(Span(start, end))
    if bool(spans) != (row.label == Label.SPOOF):
        raise ValueError(f"the clip is {row.label}, but {'a' if spans else 'no'} span is spoofed")
    merged = merge_spans(spans)
    if merged and merged[-1].end >= max(last, (row.duration or 0) - _ROUNDING):
        # Rounded times would leave a sliver of "genuine" audio after a fake ending.
        return (*merged[:-1], Span(merged[-1].start, inf))
    return merged
