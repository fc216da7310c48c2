"""Other systems' frame scores as tables, with a row for each frame or for each clip."""

from pathlib import Path

import numpy as np
import polars as pl

from earmark_core.delimited import Body, Names, split_table
from earmark_core.errors import EarmarkError, some
from earmark_core.keys import ID_NAMES
from earmark_core.tables import LINE, Table, column_name, read_parquet
from earmark_core.units import Seconds
from earmark_evaluation.exchange.arrays import FrameScores, score_position
from earmark_metrics.keyed import bare_id

_NAMES = {
    "id": ("id", *ID_NAMES, "uttid", "name"),
    "frame": ("frame", "frame_index", "frame_idx", "index", "idx"),
    "time": ("start", "start_time", "time", "centre", "center"),
}
_WIDEST_FRAME = 6  # cells in a row that describes one frame
_JITTER = 0.25  # of a step, for times written with few decimals


def read_frame_table(path: Path, column: str | None, step: Seconds, ids: pl.Series) -> FrameScores:
    """Scores by id. With no header, the table starts at the first row with one of `ids`."""
    if path.suffix.lower() == ".parquet":
        table = _typed(path, column)
    else:
        body = _split(path, column, ids)
        table = _headed(path, body) if body.has_header else _bare(path, body, column, step)
    if table.frame.is_empty():
        raise EarmarkError(f"{path}: the table has no rows")
    for name in table.frame.columns:
        table.require(name)
        table = table if name in ("id", LINE) else table.with_numbers(name)
    rows = _in_order(table, step)
    runs = rows["id"].rle().struct.unnest()
    scores = rows["score"].cast(pl.Float32).to_numpy()
    return dict(
        zip(runs["value"], np.split(scores, runs["len"].cum_sum().to_list()[:-1]), strict=True)
    )


def _header(cells: list[str], column: str | None) -> Names | None:
    spelt, names = [column_name(cell) for cell in cells], list[str | None]([None] * len(cells))
    scores = (column_name(column),) if column else ("score", "frame_score", "cm_score")
    for name, choices in {**_NAMES, "score": scores}.items():
        found = next((choice for choice in choices if choice in spelt), None)
        if found is not None:
            names = [name if cell == found else old for cell, old in zip(spelt, names, strict=True)]
    return names if "id" in names and "score" in names else None


def _columns(path: Path, names: Names) -> dict[str, int]:
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise EarmarkError(f"{path}: the column {some(repeated)} appears more than once")
    return {name: position for position, name in enumerate(names) if name}


def _typed(path: Path, column: str | None) -> Table:
    frame, _ = read_parquet(path)
    if (names := _header(frame.columns, column)) is None:
        raise EarmarkError(f"{path}: found no id and score among {some(frame.columns, 20)}")
    frame = frame.select(pl.nth(at).alias(name) for name, at in _columns(path, names).items())
    table = Table(path, frame.cast({"id": pl.String}).with_row_index(LINE, 1))
    if not isinstance(frame["score"].dtype, pl.List | pl.Array):
        return table
    table.require_unique("id")
    return Table(path, table.frame.select(LINE, "id", "score").explode("score"))


def _split(path: Path, column: str | None, ids: pl.Series) -> Body:
    known, first = set(pl.select(bare_id(pl.lit(ids))).to_series()), list[str]()

    def layout(cells: list[str]) -> Names | None:
        # Rows differ in width here, and a first row narrower than the next would pass for a title.
        if first or len(cells) < 2 or pl.select(bare_id(pl.lit(cells[0]))).item() not in known:
            return None
        first.append(cells[0])
        return ("id",)

    body = split_table(path, lambda cells: _header(cells, column), layout)
    if body is None:
        raise EarmarkError(
            f"{path}: found neither a header with an id and a score, nor rows that start with "
            f"the dataset's ids ({some(ids, 2)})"
        )
    return body


def _rows(path: Path, body: Body) -> Table:
    cells = pl.col("cells")
    rows = body.rows.rename({"line": LINE})
    return Table(path, rows.with_columns(id=cells.list.first(), width=cells.list.len()))


def _cells(table: Table, positions: dict[str, int]) -> Table:
    cells = {
        name: pl.col("cells").list.get(at, null_on_oob=True).str.strip_chars().replace("", None)
        for name, at in positions.items()
    }
    return Table(table.path, table.frame.select(LINE, **cells))


def _headed(path: Path, body: Body) -> Table:
    table, width = _rows(path, body), len(body.names)
    table.refuse(pl.col("width") > width, "width", f"expected {width} columns, found {{}}")
    return _cells(table, _columns(path, body.names))


def _bare(path: Path, body: Body, column: str | None, step: Seconds) -> Table:
    table = _rows(path, body)
    widths = table.frame["width"]
    if (widths > _WIDEST_FRAME).any() or table.frame["id"].is_unique().all():
        score_position(1, column, path)
        return _by_clip(table)
    width = widths.mode().min()
    assert isinstance(width, int)
    table.refuse(widths != width, "width", f"expected {width} columns, found {{}}")
    second = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    cells = _cells(table, {"id": 0, "second": 1}).frame
    gaps = cells.select(second.sort().diff().over("id")).to_series().drop_nulls()
    positions = {"id": 0}
    # The second column places the frames if it mostly advances by one of them.
    for name, stride in (("time", step), ("frame", 1)):
        advances = ((gaps / stride - 1).abs() < _JITTER).sum()
        if width == 2 and advances > 0.9 * len(gaps):
            raise EarmarkError(f"{path} has an id and a {name} in each row, but no score")
        if width > 2 and advances > (gaps > 0).sum() / 2:
            positions = {"id": 0, name: 1}
    positions["score"] = len(positions) + score_position(width - len(positions), column, path)
    return _cells(table, positions)


def _by_clip(table: Table) -> Table:
    """An id and all its scores on each line, perhaps in brackets as Kaldi and Python write."""
    table = table.with_columns(pl.col("id").str.strip_chars())
    table.require_unique("id")
    text = pl.col("cells").list.slice(1).list.join("\t").str.replace_all(r"^ *(\[\s*)?|\s*\]$", "")
    scores = text.str.replace_all(r" *\t *|,? +|,\t", "\t").str.split("\t")
    rows = table.frame.select(LINE, "id", score=scores).explode("score")
    return Table(table.path, rows.with_columns(pl.col("score").replace("", None)))


def _in_order(table: Table, step: Seconds) -> pl.DataFrame:
    """Each clip's rows together and in time, with no frame missing or given twice."""
    begins = pl.col("id").ne_missing(pl.col("id").shift())
    name = next((name for name in ("frame", "time") if name in table), None)
    if name is None:
        cause = "the rows of {} are not together, and no column numbers the frames"
        table.refuse(begins & ~pl.col("id").is_first_distinct(), "id", cause)
        return table.frame
    table = Table(table.path, table.frame.sort("id", name, LINE))
    place = pl.col(name) / (step if name == "time" else 1)
    # Frames count from 0 or from 1, and a time may be a frame's start, centre or end.
    late = (place - place.min() > _JITTER) | ~place.is_between(0, 1 + _JITTER)
    table.refuse(begins & late, "id", "the scores of {} do not start at its first frame")
    table.refuse(~begins & (place.diff() == 0), "id", "a frame of {} is repeated")
    advice = f", or the frames are not {step} s apart (see --step)" if name == "time" else ""
    cause = f"the frame of {{}} before this one is missing{advice}"
    table.refuse(~begins & ((place.diff() - 1).abs() > _JITTER), "id", cause)
    return table.frame
