"""Training and development data for every task, as waveforms or as cached features."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader
from torch.utils.data import Dataset as TorchDataset

from earmark_audio.windows import random_crop
from earmark_core.errors import EarmarkError, some
from earmark_core.partition import Units
from earmark_core.protocols import FeatureExtractor, Transform
from earmark_core.units import Samples, Seconds
from earmark_core.urls import Url
from earmark_data.alignments import read_alignments
from earmark_data.batching import Batch, Example, LengthBatches, Request
from earmark_data.dataset import Dataset
from earmark_data.feature_cache import FeatureCache, Precision
from earmark_data.workers import outlive_signals

log = logging.getLogger(__name__)

Reader = Callable[[Request], Example]


@dataclass(frozen=True)
class InputSpec:
    """What a task asks of its data."""

    sample_rate: int
    min_duration: Seconds
    window: Samples | None = None
    extractor: Callable[[], FeatureExtractor] | None = None  # called once devices are assigned
    tier: Literal["phones", "words"] | None = None
    speech: Literal["alone", "prompted"] | None = None  # if it wants transcribed genuine clips


class ClipDataModule(LightningDataModule):
    """Streams a training and a development dataset in batches of similar length.

    Args:
        train: The dataset to learn from, as a folder or a URL.
        dev: The dataset that chooses the checkpoint and the thresholds.
        augmented: A second dataset to learn from, of which each step takes a batch too.
        batch_size: Clips in each step, over all devices and accumulated parts together.
        num_workers: Loader processes for each device.
    """

    def __init__(
        self,
        train: str | Path,
        dev: str | Path,
        augmented: str | Path | None = None,
        batch_size: int = 32,
        num_workers: int = 0,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise EarmarkError(f"batch_size must be at least 1, not {batch_size}")
        self.train, self.dev = Dataset(train), Dataset(dev)
        self.augmented = Dataset(augmented) if augmented else None
        self.learnt = [self.train, *([self.augmented] if self.augmented else [])]
        self.batch_size, self.num_workers = batch_size, num_workers
        self.check_labels()
        for dataset in self.learnt:
            shared = self.dev.index["digest"].is_in(dataset.index["digest"].implode()).sum()
            if 2 * shared > len(self.dev):
                raise EarmarkError(
                    f"{shared} of the {len(self.dev)} clips of {self.dev.path} are also in "
                    f"{dataset.path}"
                )
            if shared:
                log.warning("%d development clips are also in %s", shared, dataset.path)

    def check_labels(self) -> None:
        self.dev.require_both_classes("choosing a checkpoint")
        self.train.require_both_classes("training")
        for dataset in self.learnt:
            dataset.require_labels("training")

    def bind(self, spec: InputSpec, seed: int) -> None:
        if spec.speech:
            raise EarmarkError("this task needs --data earmark_data.speech_pairs.SpeechPairs")
        self.spec, self.seed = spec, seed
        self._units = {
            dataset.path: read_alignments(dataset, spec.tier) if spec.tier else {}
            for dataset in (*self.learnt, self.dev)
        }

    def reader(self, dataset: Dataset) -> Reader:
        """Map a request for any clip that is long enough to an example. It must be picklable."""
        raise NotImplementedError

    def examples(self, datasets: Sequence[Dataset]) -> TorchDataset[Any]:
        """What answers the requests for `datasets`, of which a second is the augmented one."""
        return _Examples([(self.reader(own), self._units[own.path]) for own in datasets])

    @staticmethod
    def collate(examples: Sequence[Any]) -> Any:
        return Batch.collate(examples)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            # Any of these may be refused, so all come before the features are extracted.
            batches, *others = (self._batches(dataset, self.seed) for dataset in self.learnt)
            batches.augmented, on_dev = others[0] if others else None, self._batches(self.dev, None)
            self._loaders = [self._loader(self.learnt, batches), self._loader([self.dev], on_dev)]

    def state_dict(self) -> dict[str, Any]:
        """The place in the training data that the next step would read."""
        assert self.trainer is not None
        steps = self.trainer.fit_loop.epoch_loop.batch_progress.state_dict()["total"]["processed"]
        place = divmod(steps, int(self.trainer.num_training_batches))
        return {"place": place, "batches": len(self._loaders[0])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        sampler = self._loaders[0].batch_sampler
        assert isinstance(sampler, LengthBatches)
        if state.get("batches", len(sampler) // sampler.parts) != len(sampler):
            raise EarmarkError(
                "this run began with other batches in an epoch; resume it on as many devices"
            )
        sampler.resume(*state["place"])

    def train_dataloader(self) -> DataLoader[Example]:
        return self._loaders[0]

    def val_dataloader(self) -> DataLoader[Example]:
        return self._loaders[1]

    def _loader(self, datasets: Sequence[Dataset], batches: LengthBatches) -> DataLoader[Example]:
        return DataLoader(
            self.examples(datasets),
            batch_sampler=batches,
            collate_fn=self.collate,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            worker_init_fn=outlive_signals,
            pin_memory=bool(self.trainer and self.trainer.strategy.root_device.type == "cuda"),
        )

    def _batches(self, dataset: Dataset, seed: int | None) -> LengthBatches:
        # Inputs cut to a fixed window need no sorting, which would only sort the classes apart.
        durations = np.zeros(len(dataset)) if self.spec.window else dataset.durations
        place = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        parts = self.trainer.accumulate_grad_batches if self.trainer and seed is not None else 1
        groups = self.groups(dataset)
        try:
            return LengthBatches(groups, durations, self.batch_size, seed, *place, parts)
        except EarmarkError as error:
            raise EarmarkError(f"{dataset.path}: {error}") from None

    def groups(self, dataset: Dataset) -> list[list[int]]:
        """The positions of the clips to use; those in one list share a batch."""
        positions = dataset.lasting(self.spec.min_duration)
        if not len(positions):
            raise EarmarkError(f"{dataset.path}: no clip lasts {self.spec.min_duration} s")
        if short := np.delete(dataset.index["id"].to_numpy(), positions).tolist():
            log.warning("%s: %d too short to use: %s", dataset.path, len(short), some(short))
        if self.spec.tier and (grid := len(dataset) - len(self._units[dataset.path])):
            log.warning("%s: %d clips have no alignment, and use the grid", dataset.path, grid)
        groups = defaultdict(list)
        for position, name in zip(
            positions.tolist(), dataset.index["group"][positions], strict=True
        ):
            groups[position if name is None else name].append(position)
        return [*groups.values()]


class WaveformDataModule(ClipDataModule):
    """Decodes audio for each step. A detector with a fixed window trains on random crops.

    Args:
        transforms: Augmentation of training clips, applied in order before any crop.
    """

    def __init__(self, transforms: list[Transform] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.transforms = transforms or []

    def reader(self, dataset: Dataset) -> Reader:
        if dataset is self.dev:
            return _Waveforms(dataset, self.spec.sample_rate)
        return _Waveforms(
            dataset, self.spec.sample_rate, self.spec.window, self.transforms, self.seed
        )


class FeatureDataModule(ClipDataModule):
    """Runs the task's frozen encoder once over each dataset, and then streams its features.

    Args:
        precision: How the features are stored; they are computed in float32.
        cache: Where they are stored; by default `EARMARK_CACHE` or the user's cache folder.
    """

    def __init__(
        self, precision: Precision = "float32", cache: Path | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.precision, self.cache = precision, cache
        self.caches: dict[Path | Url, FeatureCache] = {}

    def reader(self, dataset: Dataset) -> Reader:
        if self.spec.extractor is None:
            raise EarmarkError("this task has no frozen encoder to cache; use WaveformDataModule")
        positions = dataset.lasting(self.spec.min_duration)
        cache = FeatureCache(dataset, positions, self.spec.extractor(), self.precision, self.cache)
        self.caches[dataset.path] = cache
        return _Features(dataset, cache)


@dataclass
class _Examples(TorchDataset[Example]):
    sources: Sequence[tuple[Reader, Mapping[str, Units]]]

    def __getitem__(self, request: Request) -> Example:
        read, units = self.sources[request.augmented]
        example = read(request)
        return example._replace(units=units.get(example.info.id), augmented=request.augmented)


@dataclass
class _Waveforms:
    dataset: Dataset
    sample_rate: int
    window: Samples | None = None
    transforms: Sequence[Transform] = ()
    seed: int = 0

    def __call__(self, request: Request) -> Example:
        clip = self.dataset.clip(request.position, self.sample_rate)
        rng = np.random.default_rng([self.seed, *request])
        for transform in self.transforms:
            clip = transform(clip, rng)
        if self.window and len(clip.audio) > self.window:
            clip = random_crop(clip, self.window, rng)
        return Example(clip.audio, clip.info, clip.duration)


@dataclass
class _Features:
    dataset: Dataset
    cache: FeatureCache

    def __call__(self, request: Request) -> Example:
        position = request.position
        duration = float(self.dataset.durations[position])
        return Example(self.cache[position], self.dataset.info(position), duration)
