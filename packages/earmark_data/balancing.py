"""Training clips that are drawn at random, for corpora in which one class or attack dominates."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from earmark_core.errors import EarmarkError
from earmark_core.labels import Label
from earmark_data.batching import Example, Request
from earmark_data.datamodules import InputSpec, Reader, WaveformDataModule
from earmark_data.dataset import Dataset


class BalancedDataModule(WaveformDataModule):
    """Draws training clips so that the classes are equally likely, and so are the attacks.

    An epoch has as many draws as the dataset has clips. Groups do not stay together.
    """

    def bind(self, spec: InputSpec, seed: int) -> None:
        if spec.tier:
            raise EarmarkError("balanced draws do not keep alignments; use a frame probe")
        super().bind(spec, seed)

    def reader(self, dataset: Dataset) -> Reader:
        if dataset is self.dev:
            return super().reader(dataset)
        usable = dataset.index.with_row_index("place")[dataset.lasting(self.spec.min_duration)]
        attack = pl.when(pl.col("label") == Label.SPOOF).then("attack")
        classes = [
            rows.group_by(attack, maintain_order=True).agg("place")["place"].to_list()
            for rows in usable.partition_by("label")
        ]
        return _Drawn(super().reader(dataset), classes, self.seed)


@dataclass
class _Drawn:
    read: Reader
    classes: list[list[list[int]]]  # positions, by class and then by attack
    seed: int

    def __call__(self, request: Request) -> Example:
        rng = np.random.default_rng([self.seed, *request, 1])
        attacks = self.classes[rng.integers(len(self.classes))]
        positions = attacks[rng.integers(len(attacks))]
        # The epoch seeds the transforms, which must differ each time that a clip is drawn.
        position, epoch = positions[rng.integers(len(positions))], int(rng.integers(2**32))
        return self.read(request._replace(position=position, epoch=epoch))
