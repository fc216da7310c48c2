"""Splitting text tables as people save them: any usual separator, titles, empty rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from earmark_core.errors import EarmarkError

Row = tuple[int, list[str]]  # line number, cells
Names = Sequence[str | None]
Recogniser = Callable[[list[str]], Names | None]

# Spaces come before commas, or "id -4,25" would be read as the id "id -4" with the score 25.
_SEPARATORS = ("\t", ";", "|", " ", ",")
_QUOTED = (",", ";")  # with these, a quoted cell may hold separators and line ends
_TITLE_LINES = 50
MAX_TEXT_BYTES = 2 * 2**30
_GLUE = "\0"  # no text file holds it


@dataclass(frozen=True)
class Body:
    names: Names
    rows: pl.DataFrame  # `line`, and `cells` as a list of text
    has_header: bool


@dataclass(frozen=True)
class _Start:
    """A line that could be the table's first."""

    index: int
    separator: str
    cells: list[str]
    names: Names
    is_header: bool


def check_size(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise EarmarkError(
            f"{path} has {size:,} bytes, and a text table may have {MAX_TEXT_BYTES:,}; split it"
        )


def read_lines(path: Path) -> list[str]:
    check_size(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise EarmarkError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None
    if (position := text.find(_GLUE)) >= 0:
        line = text.count("\n", 0, position) + 1
        raise EarmarkError(f"{path}, line {line}: a NUL byte, so not UTF-8 text; save it as UTF-8")
    return text.split("\n")


def gather(rows: Iterable[Row]) -> pl.DataFrame:
    """Rows as a `Body` holds them. One string a row takes far less memory than one a cell."""
    numbers, texts = [], []
    for number, cells in rows:
        numbers.append(number)
        texts.append(_GLUE.join(cells))
    split = pl.Series(texts, dtype=pl.String).str.split(_GLUE)
    return pl.DataFrame({"line": pl.Series(numbers, dtype=pl.Int64), "cells": split})


def split_table(path: Path, header: Recogniser, layout: Recogniser | None) -> Body | None:
    """Find where the table starts, and split it. None if no line is recognised.

    `header` names the columns if given a header's cells; `layout` does so if given a row of a
    known table that has no header.
    """
    lines = read_lines(path)
    starts = _starts(lines, header, layout)
    if (start := next(starts, None)) is None:
        return None
    while not start.is_header and (following := next(starts, None)):
        if not following.is_header and len(following.cells) <= len(start.cells):
            break
        start = following  # a title such as "Run 3" reads as an id and a score
    if not start.is_header:
        _refuse_damaged_rows(path, lines[: start.index], start.cells, start.separator)
    rows = _rows(path, lines, start.index + start.is_header, start.separator)
    return Body(start.names, rows, start.is_header)


def find_header(path: Path, header: Recogniser) -> tuple[int, str] | None:
    """The number of lines above a header, and its separator, for a table that is read elsewhere."""
    check_size(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = next(_starts(list(islice(file, _TITLE_LINES)), header, None), None)
    return (start.index, start.separator) if start else None


def _starts(lines: list[str], header: Recogniser, layout: Recogniser | None) -> Iterator[_Start]:
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for separator in _SEPARATORS:
            cells = _split_line(line, separator)
            if not cells or (separator == " " and cells[0].endswith(",")):
                continue
            headed = header(cells)
            if names := headed or (layout and layout(cells)):
                yield _Start(index, separator, cells, names, bool(headed))
                break


def _refuse_damaged_rows(path: Path, titles: list[str], first: list[str], separator: str) -> None:
    """With no header, a bad first row would otherwise be dropped as a title."""
    shapes = {_shape(cell) for cell in first if re.search(r"\d", cell)} - {"0"}
    for number, line in enumerate(titles, 1):
        cells = _split_line(line, separator)
        if any(_shape(cell) in shapes for cell in cells[:2]):
            raise EarmarkError(f"{path}, line {number}: {line!r} does not match the rows below it")


def _shape(cell: str) -> str:
    """What the ids of a corpus, or its numbers, have in common."""
    if any(map(str.isalpha, cell)):
        cell = "".join(filter(str.isalnum, cell.casefold()))
    return re.sub(r"\d+", "0", cell)


def _split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    if separator not in _QUOTED:
        return _tidy([_unquote(cell.strip()) for cell in line.split(separator)])
    return _tidy(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []))


def _rows(path: Path, lines: list[str], start: int, separator: str) -> pl.DataFrame:
    text = pl.Series("cells", lines[start:], dtype=pl.String)
    if text.str.contains('"', literal=True).any():
        if separator in _QUOTED:
            return gather(_quoted_rows(path, lines, start, separator))
        return gather(_loosely_quoted_rows(lines, start, separator))
    if separator == " ":
        text = text.str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars()
    else:
        text = text.str.strip_chars_end(f"{separator} \t\N{NO-BREAK SPACE}")
    rows = text.to_frame().with_row_index("line", start + 1).filter(text != "")
    return rows.with_columns(pl.col("cells").str.split(separator))


def _loosely_quoted_rows(lines: list[str], start: int, separator: str) -> Iterator[Row]:
    """Files with tabs, bars or spaces often hold stray quotes, so a quote never spans cells."""
    for number, line in enumerate(lines[start:], start + 1):
        if cells := _split_line(line, separator):
            yield number, cells


def _quoted_rows(path: Path, lines: list[str], start: int, separator: str) -> Iterator[Row]:
    source = (line.rstrip(" ") + "\n" for line in lines[start:])
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for row in reader:
            if cells := _tidy(row):
                yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise EarmarkError(f"{path}, line {number}: check the quotes ({error})") from None


def _unquote(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', ""):
        return cell[1:-1].replace('""', '"')
    return cell


def _tidy(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
