"""Training clips that are drawn afresh for each step, for corpora that are small or uneven."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from earmark_audio.windows import random_crop
from earmark_core.clip import Clip
from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_core.protocols import Transform
from earmark_core.units import Samples
from earmark_data.batching import Example, Request
from earmark_data.datamodules import InputSpec, Reader, WaveformDataModule
from earmark_data.dataset import Dataset
from earmark_data.splicing import Splicer, mosaic, partial_fake

Draw = Callable[[np.random.Generator], Clip]


class BalancedDataModule(WaveformDataModule):
    """Draws training clips so that the classes are equally likely, and so are the attacks.

    An epoch has as many draws as the dataset has clips.
    """

    def bind(self, spec: InputSpec, seed: int) -> None:
        if spec.tier:
            raise EarmarkError("clips that are drawn afresh have no alignments; use a frame probe")
        super().bind(spec, seed)

    def reader(self, dataset: Dataset) -> Reader:
        if dataset is self.dev:
            return super().reader(dataset)
        return _Drawn(self.draw(dataset), self.spec.window, self.transforms, self.seed)

    def draw(self, dataset: Dataset) -> Draw:
        return _Balanced(dataset, self.spec)


class MosaicDataModule(BalancedDataModule):
    """Splices new clips for each step from those of `augmented`, as `earmark splice` does.

    Args:
        partial_share: Of these clips that are genuine ones with fake inserts alone. The others
            are mosaics, in which a join says nothing of the class.
        any_speaker: Take donors from other speakers too.
    """

    def __init__(
        self, partial_share: float = 0.5, any_speaker: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if self.augmented is None:
            raise EarmarkError("give --data.augmented: training clips of both classes to splice")
        self.partial_share, self.any_speaker = partial_share, any_speaker

    def draw(self, dataset: Dataset) -> Draw:
        if dataset is not self.augmented:
            return super().draw(dataset)
        splicer = Splicer(dataset, self.seed, not self.any_speaker, self.spec.sample_rate)
        splicer.balance_attacks()
        return _Spliced(splicer, self.spec, self.partial_share)


class _Balanced:
    def __init__(self, dataset: Dataset, spec: InputSpec) -> None:
        self.dataset, self.sample_rate = dataset, spec.sample_rate
        usable = dataset.index.with_row_index("place")[dataset.lasting(spec.min_duration)]
        attack = pl.when(pl.col("label") == Label.SPOOF).then("attack")
        self.classes = [
            [
                own.to_numpy()
                for own in rows.group_by(attack, maintain_order=True).agg("place")["place"]
            ]
            for rows in usable.partition_by("label")
        ]

    def __call__(self, rng: np.random.Generator) -> Clip:
        attacks = self.classes[rng.integers(len(self.classes))]
        position = rng.choice(attacks[rng.integers(len(attacks))])
        return self.dataset.clip(int(position), self.sample_rate)


class _Spliced:
    def __init__(self, splicer: Splicer, spec: InputSpec, partial_share: float) -> None:
        self.splicer, self.partial_share = splicer, partial_share
        durations = splicer.dataset.durations
        self.hosts = {
            label: np.array([p for p in splicer.hosts(label) if durations[p] >= spec.min_duration])
            for label in Label
        }

    def __call__(self, rng: np.random.Generator) -> Clip:
        self.splicer.rng = rng
        if rng.random() < self.partial_share:
            return partial_fake(self.splicer, int(rng.choice(self.hosts[Label.BONAFIDE])))
        return mosaic(self.splicer, int(rng.choice(self.hosts[list(Label)[rng.integers(2)]])))


@dataclass
class _Drawn:
    draw: Draw
    window: Samples | None
    transforms: Sequence[Transform]
    seed: int

    def __call__(self, request: Request) -> Example:
        rng = np.random.default_rng([self.seed, *request])
        clip = self.draw(rng)
        for transform in self.transforms:
            clip = transform(clip, rng)
        clip = random_crop(clip, self.window, rng) if self.window else clip
        return Example(clip.audio, replace(clip.info, group=None), clip.duration)
