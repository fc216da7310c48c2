"""Phones and words of a dataset's clips, in a Parquet sidecar beside its index."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_audio.alignment.units import Alignment, UnalignableError, units_inside
from earmark_core.errors import EarmarkError, some
from earmark_core.files import atomic, check_format, check_new_file
from earmark_core.tables import read_parquet
from earmark_core.urls import Location
from earmark_data.dataset import Dataset

FORMAT_VERSION = 1
SIDECAR = "alignments.parquet"
CLIP_KEY = ("id", "digest", "sample_rate")  # the digest covers the samples, but not their rate
_VERSION_KEY = "earmark.alignments"

_UNITS = pl.List(pl.Struct({"start": pl.Float64, "end": pl.Float64, "label": pl.String}))
_COLUMNS: dict[str, Any] = {
    "id": pl.String,
    "digest": pl.String,
    "sample_rate": pl.Int64,
    "aligner": pl.String,
    "text": pl.String,
    "language": pl.String,
    "transcriber": pl.String,  # null where the text is the dataset's own
    "phones": _UNITS,
    "words": _UNITS,
    "error": pl.String,  # why the clip has no units
}
SCHEMA = pl.Schema(_COLUMNS)


def has_alignments(dataset: Dataset) -> bool:
    """Whether an alignment was finished. An interrupted one leaves no sidecar."""
    return (dataset.path / SIDECAR).is_file()


def read_alignments(
    dataset: Dataset, tier: Literal["phones", "words"]
) -> dict[str, NDArray[np.float64]]:
    """The [units, 2] start and end seconds of each aligned clip's speech, by id.

    Units are sorted, lie inside the clip and do not overlap. Unaligned clips are absent.
    """
    if not has_alignments(dataset):
        raise EarmarkError(f"{dataset.path} has no alignments; run `earmark align {dataset.path}`")
    rows = current_rows(dataset, read_rows(dataset.path / SIDECAR))
    if stale := dataset.index.join(rows, on="id", how="anti")["id"].sort().to_list():
        raise EarmarkError(
            f"{dataset.path / SIDECAR} was not made from the present audio of {some(stale)}; "
            f"run `earmark align {dataset.path} --overwrite`"
        )
    if rows[tier].is_null().all() and rows["phones"].is_not_null().any():
        raise EarmarkError(
            f"{dataset.path} has phones but no words; run "
            f"`earmark align {dataset.path} --overwrite` with an aligner that uses text"
        )
    rows = rows.filter(pl.col(tier).list.len() > 0)
    if rows.is_empty():
        return {}
    times = rows[tier].explode().struct.unnest().select("start", "end").to_numpy(order="c")
    ends = rows[tier].list.len().cast(pl.Int64).cum_sum().to_numpy()
    return dict(zip(rows["id"], np.split(times.copy(), ends[:-1]), strict=True))


def write_alignments(
    dataset: Dataset,
    alignments: Mapping[str, Alignment],
    aligner: str = "given",
    overwrite: bool = False,
) -> None:
    """Store alignments made elsewhere, by id. Clips that are left out count as unaligned."""
    path = Path(dataset.path) / SIDECAR
    check_new_file(path, overwrite)
    if unknown := sorted(set(alignments) - set(dataset.index["id"])):
        raise EarmarkError(f"{dataset.path} has no clip {some(unknown)}")
    absent = UnalignableError("no alignment was given")
    rows = [
        to_row(clip, alignments.get(clip["id"], absent), aligner)
        for clip in dataset.index.iter_rows(named=True)
    ]
    write_rows(pl.DataFrame(rows, schema=SCHEMA), path)


def to_row(
    clip: Mapping[str, Any], outcome: Alignment | UnalignableError, aligner: str = ""
) -> dict[str, Any]:
    """The sidecar's row for a row of the index."""
    row = {name: clip.get(name) for name in (*CLIP_KEY, "text", "language", "transcriber")}
    row["aligner"] = aligner
    if isinstance(outcome, UnalignableError):
        return {**row, "error": str(outcome)}
    duration = clip["samples"] / clip["sample_rate"]
    try:
        tiers = {
            tier: [unit._asdict() for unit in units_inside(units, duration)]
            for tier, units in outcome._asdict().items()
            if units is not None
        }
    except UnalignableError as error:
        return {**row, "error": str(error)}
    return {**row, **tiers} if any(tiers.values()) else {**row, "error": "no speech was found"}


def current_rows(dataset: Dataset, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that were made from the dataset's present audio, in its order."""
    return dataset.index.select(CLIP_KEY).join(rows, on=CLIP_KEY, maintain_order="left")


def read_rows(path: Location) -> pl.DataFrame:
    rows, metadata = read_parquet(path)
    check_format(path, "alignment file", metadata.get(_VERSION_KEY), FORMAT_VERSION)
    return rows


def write_rows(rows: pl.DataFrame, path: Path) -> None:
    with atomic(path) as scratch:
        rows.write_parquet(scratch, metadata={_VERSION_KEY: str(FORMAT_VERSION)})
