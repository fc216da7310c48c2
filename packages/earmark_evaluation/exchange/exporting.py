"""Predicted spans as RTTM or Audacity labels."""

import logging
import re
from pathlib import Path
from typing import Literal

import polars as pl

from earmark_core.errors import EarmarkError, some
from earmark_core.files import atomic, check_new_file, check_new_folder, write_text
from earmark_core.labels import Status
from earmark_metrics.events import predicted_events, proposed_events
from earmark_metrics.frames import PooledFrames, locked_threshold
from earmark_metrics.score_table import read_scores

log = logging.getLogger(__name__)

SpanFormat = Literal["rttm", "audacity"]

_UNSAFE_IN_NAMES = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|%]')
_LONGEST_NAME = 255  # bytes


def export_spans(
    scores: Path | str | pl.DataFrame,
    format: SpanFormat,
    out: Path | str,
    frame_threshold: float | None = None,
    proposals: bool = False,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Write the predicted spoof spans, and return them as `id`, `start` and `end`.

    `out` is one RTTM file, or a new folder with an Audacity label file for each clip.
    """
    if format not in ("rttm", "audacity"):
        raise EarmarkError(f"--format must be rttm or audacity, not {format!r}")
    if proposals and frame_threshold is not None:
        raise EarmarkError("the proposals were fixed when scoring; drop --frame-threshold")
    out = Path(out)
    if format == "rttm":
        check_new_file(out, overwrite)
    else:
        check_new_folder(out)
    table = scores if isinstance(scores, pl.DataFrame) else read_scores(Path(scores), "spoof")
    source = "proposals" if proposals else "frame_scores"
    if source not in table.columns or "duration" not in table.columns:
        raise EarmarkError(f"the table has no {source} to export; only Parquet holds frame scores")
    usable = (pl.col("status") == Status.OK) & (proposals | pl.col(source).is_not_null())
    if unscored := table.filter(~usable)["id"].to_list():
        log.warning("%d clip(s) have no scores to export: %s", len(unscored), some(unscored))
    table = table.filter(usable)
    if proposals:
        events = proposed_events(table)
    elif (frames := PooledFrames.unlabelled(table)) is None:
        raise EarmarkError("no clip in the table has frame scores")
    elif (threshold := locked_threshold(table, frame_threshold)) is None:
        raise EarmarkError("the table has no locked frame threshold; pass --frame-threshold")
    else:
        events = predicted_events(frames, threshold)
    spans = pl.DataFrame(
        {"id": table["id"].gather(events.clip), "start": events.start, "end": events.end}
    )
    if format == "rttm":
        _write_rttm(spans, out)
    else:
        _write_audacity(spans, table["id"], out)
    return spans


def _write_rttm(spans: pl.DataFrame, path: Path) -> None:
    if spaced := [
        name for name in spans["id"].unique(maintain_order=True) if name.split() != [name]
    ]:
        raise EarmarkError(f"RTTM cannot hold ids with spaces: {some(map(repr, spaced))}")
    lines = (
        f"SPEAKER {name} 1 {start:.7f} {end - start:.7f} <NA> <NA> spoof <NA> <NA>\n"
        for name, start, end in spans.iter_rows()
    )
    write_text(path, "".join(lines))


def _write_audacity(spans: pl.DataFrame, ids: pl.Series, folder: Path) -> None:
    labels: dict[str, list[str]] = {name: [] for name in ids}
    for name, start, end in spans.iter_rows():
        labels[name].append(f"{start:.7f}\t{end:.7f}\tspoof\n")
    with atomic(folder) as scratch:
        scratch.mkdir()
        for name, lines in labels.items():
            file = scratch / (_UNSAFE_IN_NAMES.sub(lambda m: f"%{ord(m[0]):02X}", name) + ".txt")
            if len(file.name.encode()) > _LONGEST_NAME:
                raise EarmarkError(f"the id {name!r} is too long to name a file; use RTTM")
            if file.exists():
                raise EarmarkError(f"{name!r} and another id name the same file here; use RTTM")
            file.write_text("".join(lines), encoding="utf-8")
