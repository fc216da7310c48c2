"""Score tables: Earmark's own, and the score files of other tools."""

from pathlib import Path
from typing import Literal

import polars as pl

from earmark_core.delimited import Names
from earmark_core.errors import EarmarkError
from earmark_core.files import atomic, check_format
from earmark_core.keys import ID_NAMES, LABEL_NAMES, without_bonafide_attacks
from earmark_core.labels import Label, Status, label_from_word
from earmark_core.tables import (
    LINE,
    Table,
    escape_formulas,
    read_parquet,
    read_table,
    unescape_formulas,
)

Polarity = Literal["spoof", "bonafide"]

FORMAT_VERSION = 1
PUBLISHED_SCORE = "published_score"
SUFFIXES = (".parquet", ".csv")
_VERSION_KEY = "earmark.score_table"
_ALIASES = {"id": ID_NAMES, "score": ("cm_score",), "label": LABEL_NAMES}
_OWN_COLUMNS = {"id", "score", "status"}
# What these mean in another tool's file is unknown, and figures would be computed from them.
DERIVED_COLUMNS = (
    *("llr", "probability", "verdict", "seen"),
    *("frame_scores", "frame_step", "frame_threshold", "proposals"),
)
_LAYOUTS: dict[int, Names] = {
    2: ("id", "score"),
    3: ("id", "label", "score"),
    4: ("id", "attack", "label", "score"),
}


def check_table_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise EarmarkError(f"{path}: a score table's name must end in .parquet or .csv")


def write_scores(scores: pl.DataFrame, path: Path) -> None:
    """Write Parquet or CSV, by suffix. Only Parquet holds frame scores."""
    check_table_suffix(path)
    with atomic(path) as scratch:
        if path.suffix.lower() == ".parquet":
            scores.write_parquet(scratch, metadata={_VERSION_KEY: str(FORMAT_VERSION)})
        else:
            flat = scores.drop("frame_scores", "frame_step", strict=False)
            escape_formulas(flat).write_csv(scratch)


def read_scores(
    path: Path, higher_is: Polarity | None = None, spoof_is: int | None = None
) -> pl.DataFrame:
    """A table with `id`, `score` and `status`, in which higher means spoof."""
    return _checked(_read_typed(path) or _read_text(path), higher_is, spoof_is)


def scores_in_memory(frame: pl.DataFrame, spoof_is: int | None = None) -> pl.DataFrame:
    """A user's own frame, in which higher means spoof, gets the checks that a file would."""
    if not {"id", "score"}.issubset(frame.columns):
        raise EarmarkError("a score table needs the columns id and score")
    return _checked(_as_table(Path("the score table"), frame), "spoof", spoof_is)


def _checked(table: Table, higher_is: Polarity | None, spoof_is: int | None) -> pl.DataFrame:
    path = table.path
    table.require("id")
    table.require_unique("id")
    table = table.with_numbers("score")
    if "status" in table:
        if higher_is == "bonafide":
            raise EarmarkError(
                f"{path} has a status column, so it is Earmark's own and higher means spoof; "
                "drop --higher-is, or the column"
            )
        table = _own_columns(table)
    elif higher_is is None:
        raise EarmarkError(
            f"{path} comes from another tool, and polarity is never guessed; pass "
            "--higher-is bonafide (the ASVspoof convention) or --higher-is spoof"
        )
    else:
        table.require("score")
        table = Table(path, table.frame.drop(DERIVED_COLUMNS, strict=False)).with_columns(
            pl.col("score") * (-1 if higher_is == "bonafide" else 1),
            pl.lit(Status.OK.value).alias("status"),
        )
    if "label" in table:
        table = without_bonafide_attacks(table.with_labels(spoof_is))
    return table.frame.drop(LINE)


def _read_typed(path: Path) -> Table | None:
    """Our own Parquet, also once a user has filtered it and so lost its version."""
    if path.suffix.lower() != ".parquet" or not path.is_file():
        return None
    frame, metadata = read_parquet(path)
    check_format(path, "score table", metadata.get(_VERSION_KEY, FORMAT_VERSION), FORMAT_VERSION)
    return _as_table(path, frame) if _OWN_COLUMNS.issubset(frame.columns) else None


def _as_table(path: Path, frame: pl.DataFrame) -> Table:
    words = [name for name in ("id", "status", "label", "verdict", "seen") if name in frame.columns]
    return Table(path, frame.cast(dict.fromkeys(words, pl.String)).with_row_index(LINE, 1))


def _read_text(path: Path) -> Table:
    table = read_table(path, ("id", "score"), _ALIASES, _layout)
    return Table(path, unescape_formulas(table.frame)) if "status" in table else table


def _own_columns(table: Table) -> Table:
    """Check a table that may have been edited, and restore the types that CSV loses."""
    words = [column for column in ("status", "verdict", "seen") if column in table]
    table = table.with_columns(pl.col(words).str.to_lowercase())
    table.require("status")
    for column, values in (("status", list(map(str, Status))), ("verdict", list(map(str, Label)))):
        if column in table:
            cause = f"{column} {{}} is not one of {', '.join(values)}"
            table.refuse(~pl.col(column).is_in(values), column, cause)
    scored = pl.col("status") == Status.OK
    table.refuse(scored & pl.col("score").is_null(), "id", "{} has the status ok but no score")
    for column in ("llr", "probability", "duration", PUBLISHED_SCORE):
        if column in table:
            table = table.with_numbers(column)
    return table


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return False
    return True


def _layout(cells: list[str]) -> Names | None:
    names = _LAYOUTS.get(len(cells))
    if names and is_number(cells[-1]) and ("label" not in names or label_from_word(cells[-2])):
        return names
    return None
