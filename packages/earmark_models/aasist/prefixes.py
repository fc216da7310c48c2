"""The front end over all prefixes of a clip, with nothing computed twice.

A tiled prefix repeats the start of its clip, and every stage is local in time. So a step whose
samples lie within one tile is known by the place in the clip where they begin, which is its
key. A stage computes each key once, into a table, and an index says which row each step of each
prefix has. Steps that straddle two tiles or touch the padding have no key, and get a row each.
"""

import threading
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from earmark_models.aasist.fused import MARGIN, POOL, FusedBlock, FusedFrontEnd

Grid = NDArray[np.int64]  # [prefixes, steps]

_NO_KEY = -1


@dataclass(frozen=True)
class _Images:
    """A step is `bias` plus the highest of its rows of `table`."""

    table: Tensor  # [rows, bands, channels]
    rows: NDArray[np.int64]  # [prefixes, steps, rows for each]
    bias: Tensor
    keys: Grid
    stride: int  # in samples

    def read(self, rows: NDArray[np.int64]) -> Tensor:
        first, *others = torch.from_numpy(rows.T.copy())
        steps = self.table.index_select(0, first)
        for other in others:
            steps.clamp_(min=self.table.index_select(0, other))
        return steps.add_(self.bias)


class Tables(threading.local):
    """Room for two tables on each thread, which is reused since fresh pages are slow to fill."""

    def __init__(self) -> None:
        self._rooms = [torch.empty(0), torch.empty(0)]

    def next(self, *shape: int) -> Tensor:
        """An empty table, which takes the place of the one before the last."""
        self._rooms.reverse()
        if len(self._rooms[0]) < prod(shape):
            room = np.empty(2 * prod(shape), np.float32)  # NumPy asks for huge pages
            self._rooms[0] = torch.from_numpy(room)
        return self._rooms[0][: prod(shape)].view(shape)


def prefix_images(
    front_end: FusedFrontEnd, tables: Tables, clip: Tensor, ends: Tensor, window: int
) -> Tensor:
    """What the front end gives for each tiled prefix: [prefixes, channels, bands, time]."""
    order = np.argsort(-ends.numpy())  # the longest first, since its keys lie in one long run
    images = _filtered(front_end, clip, np.arange(window) % ends.numpy()[order, None])
    for block in front_end.blocks:
        images = _through(block, images, tables)
    rows = images.rows[np.argsort(order)]
    steps = images.read(rows.reshape(-1, POOL))
    return steps.unflatten(0, rows.shape[:2]).permute(0, 3, 2, 1)


def _filtered(front_end: FusedFrontEnd, clip: Tensor, places: Grid) -> _Images:
    width = front_end.filters.width
    keys = _joined(places, width, 1)[:, ::POOL]
    read, rows = _plan(keys, (width - 1) // POOL)
    padded = np.pad(places, ((0, 0), (0, POOL)))[:, : POOL * read.shape[1]]
    samples = clip[torch.from_numpy(padded.reshape(*read.shape, POOL)[read].ravel())]
    return _Images(front_end.filters(samples), rows[..., None], clip.new_zeros(()), keys, POOL)


def _through(block: FusedBlock, images: _Images, tables: Tables) -> _Images:
    margins, steps = ((0, 0), (MARGIN, MARGIN)), images.keys.shape[1]
    keys = np.pad(images.keys, margins, constant_values=_NO_KEY)
    keys = _joined(keys, 2 * MARGIN + 1, images.stride)
    read, rows = _plan(keys, 2 * MARGIN)
    sources = np.pad(images.rows, (*margins, (0, 0)), constant_values=-1)[read]
    table = tables.next(len(sources) - 2 * MARGIN, images.table.shape[1], len(block.bias))
    for part in block.stretches(len(table)):
        stretch = sources[part.start : part.stop + 2 * MARGIN]
        image, outside = images.read(stretch.clip(0)), np.flatnonzero(stretch[:, 0] < 0).tolist()
        if outside:
            image[outside] = 0
        table[part] = block(image, outside)
    whole = steps - steps % POOL
    pooled_keys = _joined(keys[:, :whole], POOL, images.stride)[:, ::POOL]
    pooled_rows = rows[:, :whole].reshape(len(rows), -1, POOL)
    return _Images(table, pooled_rows, block.bias, pooled_keys, POOL * images.stride)


def _joined(keys: Grid, count: int, stride: int) -> Grid:
    """The key of each `count` neighbours: that of the first, if the last is in its tile."""
    first, last = keys[:, : 1 - count], keys[:, count - 1 :]
    return np.where((first != _NO_KEY) & (last - first == (count - 1) * stride), first, _NO_KEY)


def _plan(keys: Grid, reach: int) -> tuple[NDArray[np.bool_], Grid]:
    """Which inputs to lay end to end, and the row of the result that each step then has.

    A step reads the input at its own place and the `reach` after it.
    """
    own = np.arange(keys.size).reshape(keys.shape)
    first_use = np.full(keys.max() + 2, keys.size)
    np.minimum.at(first_use, keys.ravel(), own.ravel())
    source = np.where(keys == _NO_KEY, own, first_use[keys])
    computed = np.pad(source == own, ((0, 0), (reach + 1, reach))).cumsum(axis=1)
    read = computed[:, reach + 1 :] > computed[:, : -reach - 1]
    rows = (read.cumsum() - 1).reshape(read.shape)[:, :-reach]
    return read, rows.ravel()[source]
