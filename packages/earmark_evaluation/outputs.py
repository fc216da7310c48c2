"""Where a scoring run's results go, checked before the run starts."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from earmark_core.errors import BadFilesError, EarmarkError, some
from earmark_core.files import atomic, check_new_file
from earmark_core.labels import Status
from earmark_evaluation.inputs import Inputs
from earmark_metrics.official import OfficialFormat, write_official
from earmark_metrics.score_table import SUFFIXES, check_table_suffix, write_scores

log = logging.getLogger(__name__)


class ScoreFiles:
    """With an official format, `x.parquet` also gets `x.txt`, and any other name holds it alone."""

    def __init__(self, out: Path | None, form: OfficialFormat | None, overwrite: bool) -> None:
        self.form, self.table, self.official = form, out, None
        if form and out is None:
            raise EarmarkError("an official format needs a file to be written to")
        if form and out:
            is_table = out.suffix.lower() in SUFFIXES
            self.table, self.official = (out, out.with_suffix(".txt")) if is_table else (None, out)
        if self.table:
            check_table_suffix(self.table)
        self.paths = [path for path in (self.table, self.official) if path]
        self._overwrite = overwrite
        self._check_free()
        self.work = out and out.with_name(f"{out.name}.partial")

    def _check_free(self) -> None:
        for path in self.paths:
            check_new_file(path, self._overwrite)

    def check(self, clips: pl.DataFrame) -> None:
        if self.form and (spaced := clips.filter(pl.col("id").str.contains(r"\s"))["id"].to_list()):
            raise EarmarkError(f"the official formats cannot hold ids with spaces: {some(spaced)}")
        if self.form == "asvspoof2019" and ("label" not in clips or clips["label"].has_nulls()):
            raise EarmarkError("asvspoof2019 files hold labels; for other clips use asvspoof2021")

    def write(self, table: pl.DataFrame) -> None:
        """If the disk cannot hold both files, neither appears."""
        self._check_free()  # again, since hours may have passed
        with ExitStack() as stack:
            if self.official and self.form:
                write_official(table, stack.enter_context(atomic(self.official)), self.form)
            if self.table:
                write_scores(table, self.table)


def report_bad_files(
    table: pl.DataFrame, inputs: Inputs, skip_bad: bool, written: Sequence[Path]
) -> None:
    """Name every clip that has no score. Those that `prepare` skipped were accepted then."""
    for status in (Status.TOO_SHORT, Status.SILENT):
        if ids := table.filter(status=status.value)["id"].to_list():
            log.warning("%d clip(s) have no score, being %s: %s", len(ids), status, some(ids))
    problems = table.tail(len(inputs.files))["error"].drop_nulls().to_list()
    if problems and not skip_bad:
        kept = f"The other scores are in {some(written)}. " if written else ""
        raise BadFilesError(problems, f"{kept}Pass --skip-bad to accept this.")
    for problem in table["error"].drop_nulls():
        log.warning("skipped %s", problem)
