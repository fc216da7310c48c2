"""Dealing out clips so that those which belong together stay together."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Numbers = NDArray[np.intp]


def linked(rows: pl.DataFrame, keys: Sequence[str]) -> Numbers:
    """A unit's number for each row. Rows that share a value of any key share a unit."""
    row = pl.col("row")
    numbered = rows.select(keys).with_row_index("row")
    firsts = numbered.select(
        pl.when(pl.col(key).is_null()).then(row).otherwise(row.min().over(key)).alias(key)
        for key in keys
    ).to_numpy()
    own = np.arange(len(rows)).repeat(len(keys))
    links = coo_array((np.ones(len(own), bool), (own, firsts.ravel())), (len(rows), len(rows)))
    return connected_components(links, directed=False)[1].astype(np.intp)


def taking_order(units: Numbers, classes: Numbers, rng: np.random.Generator) -> Numbers:
    """For each row, the rows before its unit in a shuffle that spreads each class evenly."""
    _, first, sizes = np.unique(units, return_index=True, return_counts=True)
    places = np.empty(len(first))
    for kind in np.unique(classes):
        own = np.flatnonzero(classes[first] == kind)
        places[own] = (rng.permutation(len(own)) + rng.random()) / max(len(own), 1)
    order = places.argsort()
    before = np.empty_like(sizes)
    before[order] = sizes[order].cumsum() - sizes[order]
    return before[units]


def share_out(
    units: Numbers, classes: Numbers, shares: NDArray[np.float64], rng: np.random.Generator
) -> Numbers:
    """A split's number for each row. None is empty, and each is near its share of each class."""
    held = np.zeros((units.max() + 1, classes.max() + 1))
    np.add.at(held, (units, classes), 1)
    held /= held.sum(0)
    # Large units go first, as small ones can then even things out; the noise lets seeds differ.
    order = np.argsort(-held.sum(1) * rng.uniform(0.25, 1, len(held)))
    filled, places = np.zeros((len(shares), held.shape[1])), np.empty(len(held), np.intp)
    empty = set(range(len(shares)))
    for left, unit in zip(range(len(order), 0, -1), order, strict=True):
        # The growth of the squared distances from the shares, each relative to its share.
        costs = (2 * filled + held[unit]) @ held[unit] / shares
        place = min(empty, key=costs.item) if left == len(empty) else int(costs.argmin())
        places[unit] = place
        filled[place] += held[unit]
        empty.discard(place)
    return places[units]
