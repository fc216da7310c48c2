"""A dataset's index on disk. That of a view also names the datasets that hold its audio."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from earmark_core.clip import ClipInfo
from earmark_core.errors import EarmarkError, some
from earmark_core.files import atomic, check_format
from earmark_core.labels import Label
from earmark_core.spans import Edit, format_spans, parse_spans
from earmark_core.tables import read_parquet
from earmark_core.urls import Location, Url, follow, is_url
from earmark_data.shards import HOME, LOCATION_SCHEMA

FORMAT_VERSION, VIEW_VERSION = 1, 2
INDEX = "index.parquet"
TEXT_FIELDS = ("speaker", "attack", "text", "group", "role")
_VERSION_KEY, _HOMES_KEY = "earmark.dataset", "earmark.homes"

_AUDIO: dict[str, Any] = {
    "sample_rate": pl.Int64,
    "samples": pl.Int64,
    "digest": pl.String,  # of the decoded samples, so that it survives a change of container
    "suffix": pl.String,
    **LOCATION_SCHEMA,
}
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("id", "label", "spans", *TEXT_FIELDS), pl.String),
    "edits": pl.List(pl.Struct({"time": pl.Float64, "fade": pl.Float64, "kind": pl.String})),
    "extra": pl.List(pl.Struct({"name": pl.String, "value": pl.String})),
    **_AUDIO,
    "error": pl.String,  # why a skipped file has no audio
}
INDEX_SCHEMA = pl.Schema(_COLUMNS)
HAS_AUDIO = pl.col("error").is_null()
DURATION = pl.col("samples") / pl.col("sample_rate")


def info_to_row(info: ClipInfo) -> dict[str, Any]:
    return {
        "id": info.id,
        "label": info.label and info.label.value,
        "spans": format_spans(info.spans) if info.spans else None,
        **{name: getattr(info, name) for name in TEXT_FIELDS},
        "edits": [edit._asdict() for edit in info.edits],
        "extra": [{"name": name, "value": value} for name, value in info.extra.items()],
    }


def info_from_row(row: dict[str, Any]) -> ClipInfo:
    return ClipInfo(
        id=row["id"],
        label=row["label"] and Label(row["label"]),
        spans=row["spans"] and parse_spans(row["spans"]),
        edits=tuple(Edit(**edit) for edit in row["edits"]),
        extra={field["name"]: field["value"] for field in row["extra"]},
        **{name: row[name] for name in TEXT_FIELDS},
    )


def write_index(index: pl.DataFrame, path: Path) -> None:
    with atomic(path) as scratch:
        index.write_parquet(scratch, metadata={_VERSION_KEY: str(FORMAT_VERSION)})


def write_view_index(index: pl.DataFrame, scratch: Path, folder: Path) -> None:
    """`scratch` is to become `folder`. The view may move alone, or along with its audio."""
    ways = {
        home: [home] if is_url(home) else [os.path.relpath(home, folder.resolve()), home]
        for home in index[HOME].unique(maintain_order=True)
    }
    metadata = {_VERSION_KEY: str(VIEW_VERSION), _HOMES_KEY: json.dumps(ways)}
    index.select(*_COLUMNS, HOME).write_parquet(scratch / INDEX, metadata=metadata)


def read_index(folder: Location) -> pl.DataFrame:
    """A view's rows say under `HOME` where their dataset lies now.

    Each must match a row of that dataset's own index, digest included. So a view reads only clips
    of datasets, and only those that its maker had.
    """
    index, metadata = _read(folder)
    if int(metadata[_VERSION_KEY]) < VIEW_VERSION:
        return index.drop(HOME, strict=False)
    try:
        stored = json.loads(metadata[_HOMES_KEY])
        ways = {home: list(map(str, stored[home])) for home in index[HOME].unique()}
    except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError):
        raise EarmarkError(f"{folder / INDEX} is a view that does not name its datasets") from None
    homes = {
        home: str(_find(folder, own, index.filter(HAS_AUDIO, pl.col(HOME) == home)))
        for home, own in ways.items()
    }
    return index.with_columns(pl.col(HOME).replace(homes))


def extra_columns(index: pl.DataFrame) -> dict[str, pl.Expr]:
    """The fields that a corpus had beyond the known ones, by name."""
    fields = index["extra"].explode().struct.field("name").drop_nulls().unique(maintain_order=True)
    name, value = (pl.element().struct.field(part) for part in ("name", "value"))
    return {
        field: pl.col("extra").list.eval(value.filter(name == field)).list.first()
        for field in fields
    }


def mostly_among(index: pl.DataFrame, digests: Sequence[str]) -> bool:
    """Whether more than half of the clips are among these recordings."""
    return 2 * int(index["digest"].is_in(digests).sum()) > len(index)


def _read(folder: Location) -> tuple[pl.DataFrame, dict[str, str]]:
    index, metadata = read_parquet(folder / INDEX)
    check_format(folder, "dataset", metadata.get(_VERSION_KEY), VIEW_VERSION)
    if lacking := [name for name in _COLUMNS if name not in index.columns]:
        raise EarmarkError(f"{folder / INDEX} lacks the columns {some(lacking)}")
    return index, metadata


def _find(view: Location, ways: list[str], rows: pl.DataFrame) -> Location:
    problem = f"{some(ways[-1:])}, which is missing"
    for way in ways:
        home = follow(view, way).resolve()
        if isinstance(home, Url) or (home / INDEX).is_file():
            index, metadata = _read(home)
            lost = rows.join(index.select(*_AUDIO), on=list(_AUDIO), how="anti")["id"]
            if lost.is_empty() and int(metadata[_VERSION_KEY]) < VIEW_VERSION:
                return home
            problem = f"{home}, which does not hold {some(lost) or 'its audio'}; make it again"
    raise EarmarkError(f"{view} is a view of {problem}")
