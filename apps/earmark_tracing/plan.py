"""Which genuine utterances are used, how they are joined, and what prompts each."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path

import polars as pl

from earmark_core.delimited import read_lines
from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest
from earmark_core.labels import Label
from earmark_core.tables import column_name, read_table
from earmark_data.dataset import Dataset
from earmark_data.index import DURATION
from earmark_models.provenance import DataSeen

log = logging.getLogger(__name__)

HAS_TEXT = {"have a transcript": pl.col("text").str.strip_chars().str.len_bytes() > 0}
_SHORTEST = 0.3  # seconds
_PROMPT_SECONDS = (3, 12)  # preferred: enough of the voice, and room left for the speech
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


@dataclass(frozen=True)
class Segment:
    """One clip of each condition. Utterances and prompt are positions in the source."""

    id: str
    speaker: str | None
    text: str | None
    utterances: tuple[int, ...]
    prompt: int | None


@dataclass(frozen=True)
class Plan:
    source: Dataset
    segments: list[Segment]

    @cached_property
    def utterances(self) -> pl.DataFrame:
        """Their rows of the source's index."""
        return self.source.index[[n for own in self.segments for n in own.utterances]]

    @cached_property
    def key(self) -> str:
        used = [n for own in self.segments for n in (*own.utterances, own.prompt) if n is not None]
        rows = self.source.index[used].select("id", "digest", "sample_rate", "speaker", "text")
        return digest([own.id for own in self.segments], rows.rows())

    def seen(self, name: str) -> DataSeen:
        speakers, clips = (self.utterances[key].drop_nulls() for key in ("speaker", "digest"))
        return DataSeen(name, "used", speakers.unique().to_list(), None, clips.to_list())


def check_apart(plan: Plan, name: str, used: Sequence[DataSeen]) -> list[str]:
    """Refuse clips that also tune, choose or adapt, and return notices of shared speakers."""
    own, notices = plan.seen(name), []
    for other in used:
        if clips := set(own.clips) & set(other.clips):
            raise EarmarkError(f"{len(clips)} clip(s) of {name} are also in {other.name}")
        if speakers := sorted(set(own.speakers) & set(other.speakers)):
            notices.append(
                f"Figures on {name} may be optimistic: {other.name} also has the speaker(s) "
                f"{some(speakers)}."
            )
    return notices


def plan_pairs(source: Dataset, selection: Selection, needs: Mapping[str, pl.Expr]) -> Plan:
    """Each utterance is its own prompt."""
    speakers = _by_speaker(source, selection, needs)
    return _plan(source, [[_segment([row], row) for row in own] for own in speakers], selection)


def plan_conditions(source: Dataset, selection: Selection, join: int = 1) -> Plan:
    """The prompt is an utterance of the same speaker from outside the segment.

    The plan does not depend on the models, so that conditions can be added later.
    """
    if join < 1:
        raise EarmarkError(f"a segment joins at least 1 utterance, not {join}")
    genuine = source.index.filter(pl.col("label").ne_missing(Label.SPOOF.value))
    needs = dict(HAS_TEXT) if genuine["text"].count() else {}
    if prompted := bool(genuine["speaker"].count()) or join > 1:
        enough = pl.col("speaker").is_not_null() & (pl.len().over("speaker") > join)
        needs[f"share a named speaker with {join} more"] = enough
    speakers = []
    for rows in _by_speaker(source, selection, needs):
        low, high = _PROMPT_SECONDS
        fitting, segments = [row for row in rows if low <= row["seconds"] <= high], []
        for start in range(0, len(rows) - join + 1, join):
            own, prompt = rows[start : start + join], None
            if prompted:
                pool = fitting if len(fitting) > join else rows
                first = int(digest(selection.seed, own[0]["id"], "prompt"), 16)
                drawn = (pool[(first + step) % len(pool)] for step in range(join + 1))
                prompt = next(row for row in drawn if row not in own)
            segments.append(_segment(own, prompt))
        speakers.append(segments)
    return _plan(source, speakers, selection)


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


def _by_speaker(
    source: Dataset, selection: Selection, needs: Mapping[str, pl.Expr]
) -> list[list[dict]]:
    """Each speaker's usable rows, shuffled."""
    rows = source.index.with_columns(seconds=DURATION).with_row_index("position")
    if selection.speakers:
        rows = rows.filter(pl.col("speaker").is_in(read_speakers(selection.speakers, source)))
    tests = {
        "are genuine": pl.col("label").ne_missing(Label.SPOOF.value),
        f"last {_SHORTEST} s or more": pl.col("seconds") >= _SHORTEST,
        "are no copy of another": pl.col("digest").is_first_distinct(),
        **needs,
    }
    for need, test in tests.items():
        left_out, rows = rows.remove(test)["id"], rows.filter(test)
        if rows.is_empty():
            raise EarmarkError(f"{source.path}: tracing needs clips that {need}")
        if len(left_out):
            message = "%s: using only clips that %s, and not these %d: %s"
            log.warning(message, source.path, need, len(left_out), some(left_out))
    speakers = defaultdict(list)
    listed = rows.select("position", "id", "speaker", "text", "seconds").to_dicts()
    for row in sorted(listed, key=lambda row: digest(selection.seed, row["id"])):
        speakers[row["speaker"]].append(row)
    if (selection.speaker_count or 0) > len(speakers):
        raise EarmarkError(
            f"{source.path} has {len(speakers)} usable speaker(s), not {selection.speaker_count}"
        )
    return sorted(speakers.values(), key=len, reverse=True)[: selection.speaker_count]


def _segment(rows: list[dict], prompt: dict | None) -> Segment:
    return Segment(
        "+".join(row["id"] for row in rows),
        rows[0]["speaker"],
        " ".join(row["text"] or "" for row in rows).strip() or None,
        tuple(row["position"] for row in rows),
        None if prompt is None else prompt["position"],
    )


def _plan(source: Dataset, speakers: list[list[Segment]], selection: Selection) -> Plan:
    drawn = [own for turn in zip_longest(*speakers) for own in turn if own][: selection.clips]
    if len(drawn) < (selection.clips or 0):
        log.warning("%s gives only %d of the %d clips", source.path, len(drawn), selection.clips)
    return Plan(source, sorted(drawn, key=lambda own: own.id))
