"""Batches of similar length that every rank agrees on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Sampler

from earmark_core.clip import ClipInfo
from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_core.partition import Units
from earmark_core.units import Seconds

_BATCHES_PER_POOL = 16  # sorted together: more saves padding, fewer keeps batches random


class Request(NamedTuple):
    """The epoch travels with the position, since it seeds augmentation in loader workers."""

    position: int
    epoch: int
    augmented: bool = False  # whether the position is in the augmented dataset


class Example(NamedTuple):
    inputs: NDArray[np.float32]
    info: ClipInfo
    duration: Seconds
    units: Units | None = None
    augmented: bool = False


@dataclass
class Batch:
    inputs: Tensor  # waveforms [batch, samples], or features [batch, frames, width]
    lengths: Tensor  # [batch], before the padding
    is_spoof: Tensor  # [batch]
    infos: list[ClipInfo]
    durations: list[Seconds]
    units: list[Units | None]
    augmented: "Batch | None" = None  # this step's share of the augmented dataset

    @classmethod
    def collate(cls, examples: Sequence[Example]) -> "Batch":
        own = [example for example in examples if example.augmented == examples[0].augmented]
        inputs, infos, durations, units, _ = zip(*own, strict=True)
        return cls(
            *pad(inputs),
            torch.tensor([info.label == Label.SPOOF for info in infos]),
            list(infos),
            list(durations),
            list(units),
            cls.collate(examples[len(own) :]) if len(own) < len(examples) else None,
        )

    def __len__(self) -> int:
        return len(self.infos)

    def pin_memory(self) -> "Batch":
        return replace(
            self,
            inputs=self.inputs.pin_memory(),
            augmented=self.augmented and self.augmented.pin_memory(),
        )

    def to(self, device: torch.device) -> "Batch":
        return replace(
            self,
            inputs=self.inputs.to(device, non_blocking=device.type == "cuda"),
            lengths=self.lengths.to(device),
            is_spoof=self.is_spoof.to(device),
            augmented=self.augmented and self.augmented.to(device),
        )


def pad(sequences: Sequence[NDArray[np.float32]]) -> tuple[Tensor, Tensor]:
    """Zero-padded sequences, and their lengths."""
    padded = pad_sequence([torch.from_numpy(item) for item in sequences], batch_first=True)
    return padded, torch.tensor([len(item) for item in sequences])


def check_shares(count: int, things: str, devices: int, parts: int = 1) -> None:
    """Refuse a batch that would leave a device, or a part of its share, with nothing."""
    if count < devices * parts:
        split = f" in {parts} parts each (--trainer.accumulate_grad_batches)" * (parts > 1)
        fewer = "fewer devices or parts" if parts > 1 else f"--trainer.devices {count} or fewer"
        raise EarmarkError(
            f"a batch of {count} {things} cannot be shared among {devices} devices{split}; use "
            f"{fewer}, or a larger --data.batch_size, which changes the recipe"
        )


class LengthBatches(Sampler[list[Request]]):
    """This rank's share of each global batch. Every clip comes once an epoch, on one rank.

    Groups stay whole. All ranks take the same number of steps, in every epoch. With no `seed`
    the order is by length alone. Each batch also takes the next one of `augmented`, if that is
    set, which goes through its own epochs at its own pace. For gradient accumulation, each share
    comes in `parts`.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[int]],
        durations: NDArray[np.float64],
        batch_size: int,
        seed: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        parts: int = 1,
    ) -> None:
        self.groups, self.seed, self.rank, self.world_size = groups, seed, rank, world_size
        self.parts = parts
        self.augmented: LengthBatches | None = None
        self.resume(0, 0)
        self._durations = np.array([durations[list(group)].max() for group in groups])
        per_batch = max(1, round(batch_size * len(groups) / sum(map(len, groups))))
        things = "clips" if all(len(group) == 1 for group in groups) else "groups of clips"
        check_shares(min(per_batch, len(groups)), things, world_size, parts)
        self._pool = per_batch * _BATCHES_PER_POOL
        # A remainder too small to share out, or a lone clip, joins the batch before it.
        last_start = len(groups) - (max(world_size * parts, 2) if per_batch > 1 else 1)
        self._starts = np.arange(per_batch, last_start + 1, per_batch)

    @property
    def sampler(self) -> "LengthBatches":
        """Lightning calls `set_epoch` on a batch sampler's `sampler`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def resume(self, epoch: int, done: int) -> None:
        """Go on in `epoch`, without the batches that are `done`."""
        self.epoch, self._done = epoch, {epoch: done}

    def __len__(self) -> int:
        return (len(self._starts) + 1) * self.parts

    def __iter__(self) -> Iterator[list[Request]]:
        done = self._done.get(self.epoch, 0)
        others = self.augmented and self.augmented._from_step(self.epoch * len(self) + done)
        for positions in self._positions(self.epoch)[done:]:
            batch = [Request(position, self.epoch) for position in positions]
            yield batch + next(others) if others else batch

    def _from_step(self, step: int) -> Iterator[list[Request]]:
        first, done = divmod(step, len(self))
        for epoch in count(first):
            for positions in self._positions(epoch)[done if epoch == first else 0 :]:
                yield [Request(position, epoch, augmented=True) for position in positions]

    def _positions(self, epoch: int) -> list[list[int]]:
        if self.seed is None:
            batches = np.split(np.argsort(self._durations, kind="stable"), self._starts)
        else:
            rng = np.random.default_rng([self.seed, epoch])
            order = rng.permutation(len(self.groups))
            order = order[np.lexsort((self._durations[order], np.arange(len(order)) // self._pool))]
            batches = np.split(order, self._starts)
            batches = [batches[number] for number in rng.permutation(len(batches))]
        own = (batch[self.rank :: self.world_size] for batch in batches)
        shares = (share[part :: self.parts] for share in own for part in range(self.parts))
        return [[position for group in mine for position in self.groups[group]] for mine in shares]
