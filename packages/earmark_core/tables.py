"""Users' tables as text columns, with errors that name the file, the row and the cause."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from earmark_core.delimited import Body, Names, Recogniser, gather, read_lines, split_table
from earmark_core.errors import EarmarkError, some
from earmark_core.labels import parse_label
from earmark_core.urls import Location

LINE = "__line"
MAX_ROWS = 50_000_000  # of Parquet, whose size says little; text has a limit in bytes
MAX_COLUMNS = 1_000
_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"
_ABSENT = ["", "-", "\N{EN DASH}"]
# Two spellings of one speaker would hide a leak. File names stay as they are on disk.
_COMPARED = ("speaker", "attack", "text", "group", "role", "song")
# Where the comma is the decimal sign, a spreadsheet starts a new cell at each semicolon.
_CELL_START, _FORMULA = "(^|;)", r"('*[=+\-@\t\r])"


@dataclass(frozen=True)
class Table:
    """Text cells, null where empty, and the `LINE` that each row came from."""

    path: Path
    frame: pl.DataFrame

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def place(self, line: int) -> str:
        return f"{self.path}, {'row' if self.path.suffix.lower() == '.parquet' else 'line'} {line}"

    def error(self, line: int, cause: object) -> EarmarkError:
        return EarmarkError(f"{self.place(line)}: {cause}")

    def refuse(self, where: pl.Expr | pl.Series, column: str, cause: str) -> None:
        """Fail at the first row `where` holds; `{}` in `cause` stands for its cell."""
        bad = self.frame.filter(where)
        if len(bad):
            more = f" (and {len(bad) - 1} more rows)" if len(bad) > 1 else ""
            raise self.error(
                bad[LINE][0], cause.replace("{}", repr(str(bad[column][0] or ""))) + more
            )

    def cells(self, column: str) -> Iterator[tuple[int, Any]]:
        """Each row's line, and its cell."""
        return zip(self.frame[LINE], self.frame[column], strict=True)

    def require(self, *columns: str) -> None:
        for column in columns:
            self.refuse(pl.col(column).is_null(), column, f"the {column} is empty")

    def require_unique(self, column: str) -> None:
        self.refuse(~pl.col(column).is_first_distinct(), column, f"{column} {{}} is repeated")

    def with_columns(self, *columns: pl.Expr | pl.Series) -> "Table":
        return replace(self, frame=self.frame.with_columns(*columns))

    def filter(self, *conditions: pl.Expr | pl.Series) -> "Table":
        return replace(self, frame=self.frame.filter(*conditions))

    def with_numbers(self, column: str) -> "Table":
        """Turn a column into finite numbers, written with decimal points or commas."""
        text = self.frame[column]
        if text.dtype == pl.String:
            text = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
            if not text.str.contains(".", literal=True).any():
                self._refuse_thousands(text)
                text = text.str.replace(",", ".", literal=True)
        numbers = text.cast(pl.Float64, strict=False)
        bad = text.is_not_null() & ~numbers.is_finite().fill_null(False)
        cause = f"{column} {{}} is not a finite number"
        if text.dtype == pl.String and bad.any() and "," in text.filter(bad)[0]:
            cause += "; write the column with one decimal sign, and no thousands separator"
        self.refuse(bad, column, cause)
        return self.with_columns(numbers)

    def _refuse_thousands(self, text: pl.Series) -> None:
        """Among whole numbers such as 812, a comma in 1,234 may well not be a decimal sign."""
        has_comma = text.str.contains(",", literal=True)
        if not has_comma.all() and text.filter(has_comma).str.contains(_THOUSANDS).all():
            cause = f"{text.name} {{}} is ambiguous; use decimal points, and no thousands separator"
            self.refuse(has_comma, text.name, cause)

    def with_labels(self, spoof_is: int | None = None) -> "Table":
        """Turn the `label` column into `bonafide` and `spoof`."""
        labels = {}
        firsts = self.frame.filter(pl.col("label").is_first_distinct()).drop_nulls("label")
        for text, line in firsts.select("label", LINE).iter_rows():
            try:
                labels[text] = parse_label(text, spoof_is).value
            except ValueError as error:
                raise self.error(line, error) from None
        return self.with_columns(pl.col("label").replace(labels))


def read_table(
    path: Path,
    required: Collection[str],
    aliases: Mapping[str, Collection[str]] | None = None,
    layout: Recogniser | None = None,
) -> Table:
    """Read delimited text, JSON Lines or Parquet. Column names become lower case.

    `aliases` lists other names for a column, best first. `layout` names the columns of a text
    file that has no header, given a row.
    """
    if not path.is_file():
        raise EarmarkError(f"{path}: no such file")

    def header(cells: list[str]) -> Names | None:
        names = _column_names(cells, aliases or {})
        return names if all(column in names for column in required) else None

    suffix = path.suffix.lower()
    if suffix in (".parquet", ".jsonl", ".ndjson"):
        cells, rows = _read_parquet(path) if suffix == ".parquet" else _read_json_lines(path)
        names = header(cells)
        body = Body(names, rows, True) if names else None
    else:
        body = split_table(path, header, layout)
    if body is None:
        known = ", and the rows have no known layout" if layout else ""
        raise EarmarkError(f"{path}: found no header with the columns {some(required)}{known}")
    return _to_table(path, body)


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """How a header's cell is spelt once it is read."""
    return re.sub(r"[\s\-]+", "_", text.strip().casefold())


def escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run."""
    frame = frame.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
    pattern = _CELL_START + _FORMULA
    escaped = frame.with_columns(pl.col(pl.String).str.replace_all(pattern, "${1}'${2}"))
    return escaped.rename(lambda name: re.sub(pattern, r"\1'\2", name))


def unescape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    pattern = f"{_CELL_START}'{_FORMULA}"
    return frame.with_columns(pl.col(pl.String).str.replace_all(pattern, "${1}${2}"))


def _column_names(cells: list[str], aliases: Mapping[str, Collection[str]]) -> list[str | None]:
    names: list[str | None] = [column_name(cell) or None for cell in cells]
    for column, others in aliases.items():
        found = next((name for name in (column, *others) if name in names), None)
        if found:
            names = [column if name == found else name for name in names]
    return names


def _to_table(path: Path, body: Body) -> Table:
    table, width = Table(path, pl.DataFrame()), len(body.names)
    _check_width(path, width)
    if repeated := [name for name, n in Counter(filter(None, body.names)).items() if n > 1]:
        raise EarmarkError(f"{path}: the column {some(repeated)} appears more than once")
    if body.rows.is_empty():
        raise EarmarkError(f"{path}: the table has no rows")
    lines, cells = body.rows["line"], body.rows["cells"]
    widths = cells.list.len()
    if len(ragged := (widths > width if body.has_header else widths != width).arg_true()):
        row = ragged[0]
        raise table.error(lines[row], f"expected {width} columns, found {widths[row]}")
    columns = {
        name: cells.list.get(position, null_on_oob=True).str.strip_chars()
        for position, name in enumerate(body.names)
        if name
    }
    frame = pl.DataFrame(columns).select(pl.when(~pl.all().is_in(_ABSENT)).then(pl.all()))
    compared = cs.by_name(_COMPARED, require_all=False).str.normalize("NFC")
    plain = compared.str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
    return Table(path, frame.with_columns(plain, lines.cast(pl.Int64).alias(LINE)))


def _check_width(path: Path, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise EarmarkError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns")


def read_parquet(path: Location) -> tuple[pl.DataFrame, dict[str, str]]:
    """The rows of a Parquet file, and its key-value metadata."""
    try:
        with path.open("rb") as file:  # a path would be taken for a glob or a URL
            if (rows := pl.scan_parquet(file).select(pl.len()).collect().item()) > MAX_ROWS:
                raise EarmarkError(f"{path} has {rows:,} rows, and the limit is {MAX_ROWS:,}")
            file.seek(0)
            return pl.read_parquet(file), pl.read_parquet_metadata(file)
    except pl.exceptions.PolarsError as error:
        raise EarmarkError(f"{path}: not a whole Parquet file ({error})") from None


def _read_parquet(path: Path) -> tuple[list[str], pl.DataFrame]:
    frame, _ = read_parquet(path)
    rows = enumerate(frame.iter_rows(), 1)
    return frame.columns, gather((number, [_cell(value) for value in row]) for number, row in rows)


def _read_json_lines(path: Path) -> tuple[list[str], pl.DataFrame]:
    names: dict[str, None] = {}  # in order of appearance, so earlier rows are merely shorter

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(read_lines(path), 1):
            if line.strip():
                try:
                    record = {column_name(k): v for k, v in json.loads(line).items()}
                except (ValueError, AttributeError, RecursionError):
                    raise EarmarkError(f"{path}, line {number}: not a JSON object") from None
                names.update(dict.fromkeys(record))
                _check_width(path, len(names))
                yield number, [_cell(record.get(name)) for name in names]

    gathered = gather(rows())
    return list(names), gathered


def _cell(value: object) -> str:
    """A typed value as text. Lists of pairs are written as spans are."""
    if isinstance(value, list):
        value = " ".join("-".join(map(str, v)) if isinstance(v, list) else str(v) for v in value)
    return "" if value is None else str(value).replace("\0", "").strip()
