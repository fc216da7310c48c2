"""Which clips are audited."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_audit.settings import FEWEST_CLIPS, Settings
from earmark_core.errors import EarmarkError
from earmark_core.files import read_json, to_json, write_text
from earmark_data.dataset import Dataset
from earmark_studies.workspace import identity

log = logging.getLogger(__name__)

_SCORING_SHARE = 0.9  # of a budget; the rest is for the figures and the page


def stratified_order(index: pl.DataFrame, seed: int) -> NDArray[np.intp]:
    """Positions, of which every prefix is a stratified sample.

    The classes take turns, since each rate rests on one. Within a class, attacks come in
    proportion, and so do speakers within an attack; but each comes once before any comes twice.
    """
    rng = np.random.default_rng(seed)
    rows = index.select("label", "attack", "speaker").with_columns(
        pl.Series("key", rng.random(len(index))), pl.Series("tie", rng.random(len(index)))
    )
    rank = pl.col("key").rank("ordinal")
    for strata in (("label", "attack", "speaker"), ("label", "attack")):
        share = (rank - 1) / pl.len() + pl.col("tie") / (2 * len(index))
        rows = rows.with_columns(key=share.over(strata))
    turns = rows.select(rank.over("label") + pl.col("tie")).to_series()
    return turns.arg_sort().to_numpy().astype(np.intp)


def choose_sample(
    dataset: Dataset,
    settings: Settings,
    record: Path,
    overwrite: bool,
    cost: Callable[[list[int]], float],
) -> list[int]:
    """Positions in the dataset: those in `record`, if it was written for the same request.

    `cost` measures the seconds that a clip takes, on the first few of the positions it is given.
    """
    request = {"dataset": identity(dataset)}
    request |= {key: getattr(settings, key) for key in ("budget", "clips", "seed")}
    if record.exists():
        earlier = read_json(record)
        if not (changed := [key for key in request if earlier.get(key) != request[key]]):
            return np.flatnonzero(dataset.index["id"].is_in(earlier["ids"])).tolist()
        if not overwrite:
            raise EarmarkError(
                f"{record.parent} holds a sample for another {', '.join(changed)}; choose another "
                "--out, or pass --overwrite to draw a new one"
            )
    order = stratified_order(dataset.index, settings.seed).tolist()
    size, seconds = settings.clips or len(order), None
    if settings.budget:
        seconds = cost(order)
        size = int(_SCORING_SHARE * 60 * settings.budget / seconds)
        if size < (fewest := min(FEWEST_CLIPS, len(order))):
            needed = np.ceil(10 * fewest * seconds / 60 / _SCORING_SHARE) / 10
            raise EarmarkError(
                f"a clip takes {seconds:.2g} s here, so the smallest audit, of {fewest} clips, "
                f"needs a budget of {needed:g} minutes; raise it, or pass --quick or --sections"
            )
        log.info("a clip takes %.2g s, so the budget allows %d", seconds, min(size, len(order)))
    positions = sorted(order[:size])
    ids = dataset.index["id"].gather(positions).to_list()
    write_text(record, to_json({**request, "seconds_per_clip": seconds, "ids": ids}))
    return positions
