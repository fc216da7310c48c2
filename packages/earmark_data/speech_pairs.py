"""Transcribed genuine speech, for training synthesisers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.utils.data import Dataset as TorchDataset

from earmark_core.errors import EarmarkError
from earmark_core.units import Seconds
from earmark_data.batching import Request
from earmark_data.datamodules import ClipDataModule, InputSpec
from earmark_data.dataset import Dataset
from earmark_data.usable import HAS_TEXT, IS_GENUINE, usable_rows


class Utterance(NamedTuple):
    id: str
    audio: Tensor  # [samples]
    text: str


class SpeechPair(NamedTuple):
    target: Utterance
    prompt: Utterance | None  # another utterance of the same speaker, if the task asks for one
    seed: int  # for all that is random about this clip, so that neither batch nor rank matters


class SpeechPairs(ClipDataModule):
    """Streams the genuine clips that have a transcript, as lists of `SpeechPair`.

    Prompts and seeds change with each epoch, except on dev, whose clips have no prompts.

    Args:
        max_duration: Longer clips are left out, since memory grows with length.
    """

    def __init__(self, max_duration: Seconds = 30.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_duration = max_duration
        if self.augmented:
            raise EarmarkError("SpeechPairs takes no --data.augmented")

    def check_labels(self) -> None:
        """One class is enough, and a clip without a label counts as genuine."""

    def bind(self, spec: InputSpec, seed: int) -> None:
        if not spec.speech:
            raise EarmarkError("SpeechPairs serves only synthesisers; use WaveformDataModule")
        self.spec, self.seed = spec, seed
        self._usable = {own.path: self._select(own) for own in (self.train, self.dev)}

    def transcripts(self) -> dict[str, str]:
        """Of every clip in use, by its dataset and id."""
        return {
            f"{dataset.path}: {name}": text
            for dataset in (self.train, self.dev)
            for name, text in dataset.index[self._usable[dataset.path], ["id", "text"]].rows()
        }

    def groups(self, dataset: Dataset) -> list[list[int]]:
        return [[position] for position in self._usable[dataset.path]]

    def examples(self, datasets: Sequence[Dataset]) -> TorchDataset[SpeechPair]:
        (dataset,) = datasets
        prompts = self._usable[dataset.path] if self._prompted(dataset) else []
        return _Pairs(dataset, prompts, self.spec.sample_rate, self.seed, dataset is self.dev)

    @staticmethod
    def collate(examples: Sequence[SpeechPair]) -> list[SpeechPair]:
        return list(examples)

    def _prompted(self, dataset: Dataset) -> bool:
        return self.spec.speech == "prompted" and dataset is self.train

    def _select(self, dataset: Dataset) -> list[int]:
        shortest, longest = self.spec.min_duration, self.max_duration
        needs = {
            "are genuine": IS_GENUINE,
            **HAS_TEXT,
            f"last {shortest} to {longest} s": pl.col("seconds").is_between(shortest, longest),
        }
        if self._prompted(dataset):
            others = pl.col("digest").n_unique().over("speaker") > 1
            needs["share a named speaker with another"] = pl.col("speaker").is_not_null() & others
        return usable_rows(dataset, needs, "this task")["position"].to_list()


class _Pairs(TorchDataset[SpeechPair]):
    def __init__(
        self, dataset: Dataset, prompts: Sequence[int], sample_rate: int, seed: int, fixed: bool
    ) -> None:
        self.dataset, self.sample_rate, self.seed, self.fixed = dataset, sample_rate, seed, fixed
        # By speaker, and then by audio, since a copy of the target is no other utterance.
        self.prompts: dict[str, dict[str, int]] = defaultdict(dict)
        for position in prompts:
            speaker, audio = self._identity(position)
            self.prompts[speaker][audio] = position

    def __getitem__(self, request: Request) -> SpeechPair:
        rng = np.random.default_rng(
            [self.seed, request.position, 0 if self.fixed else request.epoch]
        )
        seed, prompt = int(rng.integers(2**31)), None
        if self.prompts:
            speaker, audio = self._identity(request.position)
            others = [position for own, position in self.prompts[speaker].items() if own != audio]
            prompt = self._read(others[rng.integers(len(others))])
        return SpeechPair(self._read(request.position), prompt, seed)

    def _identity(self, position: int) -> tuple[str, str]:
        return self.dataset.index["speaker"][position], self.dataset.index["digest"][position]

    def _read(self, position: int) -> Utterance:
        clip = self.dataset.clip(position, self.sample_rate)
        return Utterance(clip.info.id, torch.from_numpy(clip.audio), clip.info.text or "")
