"""How the selected utterances are joined into segments, and what prompts each."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import polars as pl

from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest
from earmark_data.dataset import Dataset
from earmark_data.usable import HAS_TEXT, IS_GENUINE
from earmark_models.provenance import DataSeen
from earmark_tracing.selection import Selection, by_speaker

log = logging.getLogger(__name__)

_PROMPT_SECONDS = (3, 12)  # preferred: enough of the voice, and room left for the speech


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
    speakers = by_speaker(source, selection, needs)
    return _plan(source, [[_segment([row], row) for row in own] for own in speakers], selection)


def plan_conditions(source: Dataset, selection: Selection, join: int = 1) -> Plan:
    """The prompt is an utterance of the same speaker from outside the segment.

    The plan does not depend on the models, so that conditions can be added later.
    """
    if join < 1:
        raise EarmarkError(f"a segment joins at least 1 utterance, not {join}")
    genuine = source.index.filter(IS_GENUINE)
    needs = dict(HAS_TEXT) if genuine["text"].count() else {}
    if prompted := bool(genuine["speaker"].count()) or join > 1:
        enough = pl.col("speaker").is_not_null() & (pl.len().over("speaker") > join)
        needs[f"share a named speaker with {join} more"] = enough
    speakers = []
    for rows in by_speaker(source, selection, needs):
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
