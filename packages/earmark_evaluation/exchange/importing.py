"""Another system's frame scores as a score table."""

import logging
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_core.errors import EarmarkError, some
from earmark_core.files import check_new_file
from earmark_core.grid import FrameGrid
from earmark_core.labels import Status
from earmark_core.units import Seconds
from earmark_data.dataset import Dataset
from earmark_evaluation.exchange.arrays import read_arrays
from earmark_evaluation.exchange.tables import read_frame_table
from earmark_evaluation.inputs import Inputs
from earmark_metrics.frames import PooledFrames, check_threshold
from earmark_metrics.keyed import best_spelling
from earmark_metrics.score_table import Polarity, write_scores

log = logging.getLogger(__name__)

PathLike = Path | str

_SLACK = 3  # frames that an encoder's padding and receptive field may add or cost
_STEPS = (0.001, 10)  # seconds


def import_frames(
    frames: PathLike,
    data: PathLike | Dataset,
    higher_is: Polarity,
    out: PathLike | None = None,
    step: Seconds = 0.02,
    first_centre: Seconds | None = None,
    column: str | int | None = None,
    dev_frames: PathLike | None = None,
    dev_data: PathLike | Dataset | None = None,
    frame_threshold: float | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """A score table from another system's scores for every clip of a dataset.

    The frame threshold is locked at the EER point of `dev_frames` on `dev_data`, or is given as
    `frame_threshold` on the file's own scale. A clip's score is that of its most spoofed frame.
    """
    if higher_is not in ("spoof", "bonafide"):
        raise EarmarkError(f"--higher-is must be spoof or bonafide, not {higher_is!r}")
    if not _STEPS[0] <= step <= _STEPS[1]:
        raise EarmarkError(f"--step is in seconds, from {_STEPS[0]} to {_STEPS[1]}, not {step}")
    if first_centre is not None and not abs(first_centre) <= _SLACK * step:
        raise EarmarkError(f"--first-centre is in seconds, and within {_SLACK} steps of the start")
    if (dev_frames is None) != (dev_data is None):
        raise EarmarkError("--dev-frames and --dev-data go together")
    sign = -1 if higher_is == "bonafide" else 1
    if frame_threshold is not None:
        if dev_frames is not None:
            raise EarmarkError("pass either --frame-threshold or --dev-frames")
        frame_threshold = sign * check_threshold(frame_threshold)
    if out is not None:
        if Path(out).suffix.lower() != ".parquet":
            raise EarmarkError(f"{out}: only Parquet holds frame scores; end the name in .parquet")
        check_new_file(Path(out), overwrite)
    grid = FrameGrid.cells(step) if first_centre is None else FrameGrid(first_centre, step)
    chosen = None if column is None else str(column)
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    table = _score_table(Path(frames), dataset, grid, sign, chosen)
    if dev_frames is not None and dev_data is not None:
        dev = dev_data if isinstance(dev_data, Dataset) else Dataset(dev_data)
        dev_table = _score_table(Path(dev_frames), dev, grid, sign, chosen)
        frame_threshold = _dev_threshold(dev_table, dev, dataset)
    if frame_threshold is not None:
        table = table.with_columns(frame_threshold=pl.lit(float(frame_threshold)))
    if out is not None:
        write_scores(table, Path(out))
    return table


def _score_table(
    path: Path, dataset: Dataset, grid: FrameGrid, sign: int, column: str | None
) -> pl.DataFrame:
    if not path.exists():
        raise EarmarkError(f"{path}: no such file or folder")
    clips = Inputs(dataset).table
    found = read_arrays(path, column)
    if found is None:
        found = read_frame_table(path, column, grid.step, clips["id"])
    names = pl.DataFrame({"id": list(found)}, {"id": pl.String})
    spelling = best_spelling(names, clips)
    theirs, ours = (frame.select(spelling).to_series() for frame in (names, clips))
    if strays := names.filter(~theirs.is_in(ours.implode()))["id"].to_list():
        raise EarmarkError(f"{path}: {len(strays)} id(s) are not in {dataset.path}: {some(strays)}")
    ours = ours.head(len(dataset))  # the rest were skipped by `prepare`, and have no duration
    if gaps := dataset.index.filter(~ours.is_in(theirs.implode()))["id"].to_list():
        raise EarmarkError(f"{path} has no scores for {len(gaps)} clip(s): {some(gaps)}")
    by_name = dict(zip(theirs, found.values(), strict=True))
    counts = FrameGrid.cells(grid.step).counts(dataset.durations).tolist()
    cells = [
        pl.Series(sign * _on_cells(by_name[name], grid, count, f"{path}: {name}"))
        for name, count in zip(ours, counts, strict=True)
    ]
    scored = pl.DataFrame(
        {
            "id": dataset.index["id"],
            "duration": dataset.durations,
            "frame_scores": pl.Series(cells, dtype=pl.List(pl.Float32)),
        }
    )
    words = {True: Status.UNREADABLE.value, False: Status.OK.value}
    return clips.join(scored, "id", "left", maintain_order="left").select(
        "id",
        pl.col("frame_scores").list.max().cast(pl.Float64).alias("score"),
        pl.col("frame_scores").is_null().replace_strict(words).alias("status"),
        pl.exclude("id"),
        frame_step=pl.lit(float(grid.step)),
    )


def _on_cells(
    scores: NDArray[np.float32], grid: FrameGrid, count: int, place: str
) -> NDArray[np.float32]:
    if not len(scores) or abs(len(scores) - count) > _SLACK:
        raise EarmarkError(
            f"{place} has {len(scores)} scores, but its audio fills {count} frames of "
            f"{grid.step} s; check --step, and that the system scored the whole clip, once"
        )
    if not (finite := np.isfinite(scores)).all():
        raise EarmarkError(f"{place} has no finite score for frame {finite.argmin()}")
    cells = FrameGrid.cells(grid.step)
    if grid == cells:  # interpolation's rounding would break ties
        return scores.take(np.arange(count), mode="clip")
    return grid.project(scores, cells, count)


def _dev_threshold(table: pl.DataFrame, dev: Dataset, evaluated: Dataset) -> float:
    """The frame EER point of the development clips that are not also being evaluated."""
    shared = dev.index["digest"].is_in(evaluated.index["digest"].implode())
    if shared.mean() > 0.5:  # type: ignore[operator]
        raise EarmarkError(
            f"{dev.path} holds the same audio as {evaluated.path}; choose other development clips"
        )
    if shared.any():
        log.warning("the threshold leaves out %d clip(s) that both datasets hold", shared.sum())
    frames = PooledFrames.from_table(table.head(len(dev)).filter(~shared))
    if (trials := frames.trials() if frames else None) is None:
        raise EarmarkError(f"{dev.path}: a frame threshold needs genuine time and spoofed spans")
    equal = trials.eer()
    if equal.rate > 0.5:
        log.warning("the frame EER on %s is %.1f%%; check --higher-is", dev.path, 100 * equal.rate)
    return equal.threshold
