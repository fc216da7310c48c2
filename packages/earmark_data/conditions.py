"""Conditions on clips, such as `attack=A01,A02` or `duration>=2`."""

import math
import operator
import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_core.errors import EarmarkError, some
from earmark_core.labels import label_from_word
from earmark_core.tables import column_name
from earmark_data.index import DURATION, TEXT_FIELDS, extra_columns

Condition = str | pl.Expr

_FORM = re.compile(r"([^=!<>]+)(!=|<=|>=|==|=|<|>)(.+)")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NO_VALUE = "-"


def matches(rows: pl.DataFrame, conditions: Sequence[Condition], name: str) -> NDArray[np.bool_]:
    """Whether each row of an index meets them all."""
    if not conditions:
        raise EarmarkError("give at least one condition")
    table = rows.select(**_columns(rows))
    tests = [_parse(own, table, name) if isinstance(own, str) else own for own in conditions]
    try:
        met = table.with_columns(pl.all_horizontal(tests).fill_null(False).alias("id"))["id"]
    except pl.exceptions.PolarsError as error:
        raise EarmarkError(f"{name}: cannot apply the conditions: {error}") from None
    return met.to_numpy()


def column(rows: pl.DataFrame, wanted: str, name: str) -> pl.Expr:
    columns = _columns(rows)
    return columns[_known(wanted, list(columns), name)]


def _columns(rows: pl.DataFrame) -> dict[str, pl.Expr]:
    own = {name: pl.col(name) for name in ("id", "label", *TEXT_FIELDS, "spans", "sample_rate")}
    own["duration"] = DURATION
    return own | {
        f"meta_{name}" if name in own else name: values
        for name, values in extra_columns(rows).items()
    }


def _known(wanted: str, columns: list[str], name: str) -> str:
    found = wanted if wanted in columns else column_name(wanted)
    if found not in columns:
        raise EarmarkError(f"{name} has no column {wanted!r}; it has {some(columns, 40)}")
    return found


def _parse(text: str, table: pl.DataFrame, name: str) -> pl.Expr:
    if not (match := _FORM.fullmatch(text)):
        raise EarmarkError(f"{text!r} is no condition; write such as attack=A01 or 'duration>=2'")
    key, sign, value = map(str.strip, match.groups())
    cells = table[_known(key, table.columns, name)]
    if sign in _ORDERS:
        numbers = cells.cast(pl.Float64, strict=False)
        if words := cells.filter(numbers.is_null()).drop_nulls().head(5).to_list():
            raise EarmarkError(f"{name}: {text!r} needs numbers, and {key} holds {some(words)}")
        return _ORDERS[sign](pl.lit(numbers), _number(value, text))
    filled = cells.cast(pl.String).fill_null(_NO_VALUE)
    present = set(filled.unique())
    values = [value] if value in present else [own.strip() for own in value.split(",")]
    if cells.name == "label":
        values = [str(label_from_word(own) or own) for own in values]
    elif cells.name == "duration":
        values = [own if own == _NO_VALUE else str(_number(own, text)) for own in values]
    # A misspelt value would silently keep what was to be left out. `-` cannot be misspelt.
    if absent := [own for own in values if own not in present and own != _NO_VALUE]:
        raise EarmarkError(
            f"{name}: no clip has the {key} {some(absent)}; there are {some(sorted(present), 20)}"
        )
    return pl.lit(filled).is_in(values) != (sign == "!=")


def _number(value: str, text: str) -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise EarmarkError(f"{text!r}: {value!r} is not a number")
    return number
