"""Which of a dataset's clips and speakers are used."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from earmark_core.delimited import read_lines
from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest
from earmark_core.tables import column_name, read_table
from earmark_data.dataset import Dataset
from earmark_data.usable import IS_GENUINE, usable_rows

_SHORTEST = 0.3  # seconds
_HEADINGS = ("speaker", "speakers", "speaker_id", "id")


@dataclass(frozen=True)
class Selection:
    """A seeded draw that takes from all speakers in turn.

    Args:
        clips: At most this many clips, or segments if utterances are joined.
        speakers: A text file that lists the speakers to use.
        speaker_count: Use only this many speakers, those with the most clips.
        seed: Of the draw and the prompts.
    """

    clips: int | None = None
    speakers: Path | None = None
    speaker_count: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("clips", "speaker_count"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise EarmarkError(f"{name} must be at least 1, not {count}")


def read_speakers(path: Path, source: Dataset) -> set[str]:
    """Names in any letter case: a table's `speaker` column, or all the words of a plain list."""
    known = defaultdict(set)
    for name in source.index["speaker"].drop_nulls().unique():
        known[name.casefold()].add(name)
    lines, found = read_lines(path), set[str]()
    rows = [(n, re.split(r"[,;|\t]", own)) for n, own in enumerate(lines, 1) if own[:1] != "#"]
    if any(column_name(cell.strip('"')) in _HEADINGS for _, cells in rows for cell in cells):
        table = read_table(path, ("speaker",), {"speaker": _HEADINGS[1:]})
        rows = [(number, [cell or ""]) for number, cell in table.cells("speaker")]
    for number, cells in rows:
        for whole in (cell.strip().strip('"').strip() for cell in cells):
            for word in [whole] if whole.casefold() in known else whole.split():
                if word.casefold() not in known:
                    raise EarmarkError(
                        f"{path}, line {number}: {source.path} has no speaker {word!r}; "
                        f"it has {some(sorted(chain(*known.values()))) or 'no named speakers'}"
                    )
                found |= known[word.casefold()]
    if not found:
        raise EarmarkError(f"{path} lists no speakers")
    return found


def by_speaker(
    source: Dataset, selection: Selection, needs: Mapping[str, pl.Expr]
) -> list[list[dict]]:
    """Each speaker's usable rows, shuffled."""
    wanted = read_speakers(selection.speakers, source) if selection.speakers else None
    tests = {
        "are genuine": IS_GENUINE,
        f"last {_SHORTEST} s or more": pl.col("seconds") >= _SHORTEST,
        "are no copy of another": pl.col("digest").is_first_distinct(),
        **needs,
    }
    among = wanted is None or pl.col("speaker").is_in(wanted)
    rows = usable_rows(source, tests, "tracing", among)
    speakers = defaultdict(list)
    listed = rows.select("position", "id", "speaker", "text", "seconds").to_dicts()
    for row in sorted(listed, key=lambda row: digest(selection.seed, row["id"])):
        speakers[row["speaker"]].append(row)
    if (selection.speaker_count or 0) > len(speakers):
        raise EarmarkError(
            f"{source.path} has {len(speakers)} usable speaker(s), not {selection.speaker_count}"
        )
    return sorted(speakers.values(), key=len, reverse=True)[: selection.speaker_count]
