"""Leaving out, with a warning, the clips that a task cannot use."""

import logging
from collections.abc import Mapping

import polars as pl

from earmark_core.errors import EarmarkError, some
from earmark_core.labels import Label
from earmark_data.dataset import Dataset
from earmark_data.index import DURATION

log = logging.getLogger(__name__)

IS_GENUINE = pl.col("label").ne_missing(Label.SPOOF.value)
HAS_TEXT = {"have a transcript": pl.col("text").str.strip_chars().str.len_bytes() > 0}


def usable_rows(
    dataset: Dataset, needs: Mapping[str, pl.Expr], task: str, among: pl.Expr | bool = True
) -> pl.DataFrame:
    """The index's rows, with `position` and `seconds`, that meet each need in turn.

    A need's name ends "clips that ...". Rows that are not `among` go without a warning.
    """
    rows = dataset.index.with_columns(seconds=DURATION).with_row_index("position").filter(among)
    for need, test in needs.items():
        left_out, rows = rows.remove(test)["id"], rows.filter(test)
        if rows.is_empty():
            raise EarmarkError(f"{dataset.path}: {task} needs clips that {need}")
        if len(left_out):
            message = "%s: using only clips that %s, and not these %d: %s"
            log.warning(message, dataset.path, need, len(left_out), some(left_out))
    return rows
