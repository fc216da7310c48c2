"""Joining scores to keys by id, with nothing dropped and nothing counted twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from earmark_core.errors import EarmarkError, some
from earmark_core.labels import Label
from earmark_core.media import MEDIA_SUFFIXES
from earmark_core.spans import format_spans, parse_spans
from earmark_core.tables import LINE, Table
from earmark_metrics.costs import TandemForm
from earmark_metrics.score_table import DERIVED_COLUMNS

_MATCH = "__match"
_SUFFIX = rf"(?i)\.({'|'.join(suffix[1:] for suffix in sorted(MEDIA_SUFFIXES))})$"
_DEEPEST = 8  # parts of a path
_SUBSETS_2021 = ["eval", "progress", "hidden", "hidden_track"]


@dataclass(frozen=True)
class Keyed:
    scores: pl.DataFrame
    tandem_form: TandemForm = "2019"
    notes: list[str] = field(default_factory=list)


def join_keys(scores: pl.DataFrame, keys: Table, subset: str | None = None) -> Keyed:
    """Label each score. Ids may differ by folder and suffix, as long as that leaves them unique.

    Keys with ASVspoof 2021's subsets count `eval` alone, unless `subset` names another or `all`.
    """
    spelling = best_spelling(scores, keys.frame).alias(_MATCH)
    scores, keys = scores.with_columns(spelling), keys.with_columns(spelling)
    if strays := scores.join(keys.frame, _MATCH, "anti")["id"].to_list():
        raise EarmarkError(f"{keys.path} has no key for {len(strays)} scored id(s): {some(strays)}")

    subsets = keys.frame["subset"].str.to_lowercase() if "subset" in keys else None
    is_2021 = subsets is not None and "trim" in keys and subsets.is_in(_SUBSETS_2021).all()
    subset, notes = (subset or ("eval" if is_2021 else "all")).casefold(), []
    if subset != "all":
        if subsets is None or subset not in subsets:
            raise EarmarkError(f"{keys.path} has no subset {subset!r}; see --subset")
        published = "; published results use 'eval'" if is_2021 else ""
        notes.append(f"Only the subset '{subset}' of the keys counts{published}.")
        keys = keys.filter(subsets == subset)
    keys.refuse(~pl.col(_MATCH).is_in(scores[_MATCH].implode()), "id", "{} has no score")

    if "label" in scores.columns:
        claimed = scores.select(_MATCH, __claimed="label")
        Table(keys.path, keys.frame.join(claimed, _MATCH)).refuse(
            pl.col("label") != pl.col("__claimed"), "id", "the score table labels {} otherwise"
        )
    described = keys.frame.drop(
        LINE, "id", "score", "status", "duration", "spans", *DERIVED_COLUMNS, strict=False
    )
    if "spans" in keys and "frame_scores" in scores.columns:
        described = described.with_columns(_spans(keys))
    replaced = [name for name in described.columns if name != _MATCH]
    joined = scores.drop(replaced, strict=False).join(described, _MATCH, maintain_order="left")
    return Keyed(joined.drop(_MATCH), "2021" if is_2021 else "2019", notes)


def _spans(keys: Table) -> pl.Series:
    """The keys' spans, checked and spelt as a score table spells them."""
    genuine = (pl.col("label") == Label.BONAFIDE) & pl.col("spans").is_not_null()
    keys.refuse(genuine, "id", "{} is bona fide, so it cannot have spoofed spans")
    spelt = []
    for line, text in keys.cells("spans"):
        try:
            spelt.append(text and format_spans(parse_spans(text)))
        except ValueError as error:
            raise keys.error(line, error) from None
    return pl.Series("spans", spelt, dtype=pl.String)


def _without_suffix(ids: pl.Expr) -> pl.Expr:
    plain = ids.str.normalize("NFC").str.replace_all("\\", "/", literal=True)
    return plain.str.replace(_SUFFIX, "")


def bare_id(ids: pl.Expr) -> pl.Expr:
    """Ids without their folder and audio suffix."""
    return _without_suffix(ids).str.replace(r"^.*/", "")


def best_spelling(scores: pl.DataFrame, keys: pl.DataFrame) -> pl.Expr:
    """The form of `id` under which the most ids agree, while all stay unique."""
    best, most = pl.col("id"), 0
    for spelling in _spellings(scores, keys):
        ours, theirs = (frame.select(spelling).to_series() for frame in (scores, keys))
        if ours.is_unique().all() and theirs.is_unique().all():
            matches = int(ours.is_in(theirs.implode()).sum())
            if matches > most:
                best, most = spelling, matches
        if most == len(scores):
            break
    return best


def _spellings(*frames: pl.DataFrame) -> Iterator[pl.Expr]:
    ids = pl.col("id")
    yield from (ids, _without_suffix(ids), bare_id(ids))
    yield _shortest_ending(frames, parts=1)


def _shortest_ending(frames: Sequence[pl.DataFrame], parts: int) -> pl.Expr:
    """Each id with as few of its folders as tell it from the others, in every frame."""
    ending = _without_suffix(pl.col("id")).str.split("/").list.tail(parts).list.join("/")
    repeated = ending.filter(ending.is_duplicated()).unique()
    clashes = pl.concat(frame.select(repeated) for frame in frames).to_series()
    if clashes.is_empty() or parts == _DEEPEST:
        return ending
    clashing = ending.is_in(clashes.implode())
    longer = _shortest_ending([frame.filter(clashing) for frame in frames], parts + 1)
    return pl.when(clashing).then(longer).otherwise(ending)
