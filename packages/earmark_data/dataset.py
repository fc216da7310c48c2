"""A dataset: tar shards of audio, and a Parquet index of everything else."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_audio.decode import read_audio
from earmark_core.clip import Clip, ClipInfo
from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest
from earmark_core.labels import Label
from earmark_core.urls import Location, Url, as_location, is_url
from earmark_data.index import DURATION, HAS_AUDIO, INDEX, info_from_row, read_index
from earmark_data.shards import HOME, read_payload

REMOTE_READERS = 16  # requests under way at once, since each spends most of its time waiting


def is_dataset(path: Path) -> bool:
    """Looks only on disk, so a path from a stored file leads to no request."""
    return (path / INDEX).is_file()


def splits_in(path: Path) -> list[Path]:
    """The datasets directly inside a folder."""
    return sorted(index.parent for index in path.glob(f"*/{INDEX}"))


def names_dataset(place: "Location | str | Dataset") -> bool:
    """Whether what the user gave is to be opened as a dataset, as any URL is."""
    return isinstance(place, Dataset) or is_url(place) or is_dataset(Path(place))


def open_dataset(place: "Location | str | Dataset") -> "Dataset":
    return place if isinstance(place, Dataset) else Dataset(place)


def open_splits(place: "Location | str | Dataset") -> "list[Dataset]":
    """A dataset, or those directly inside a folder."""
    if isinstance(place, Dataset):
        return [place]
    splits = [] if names_dataset(place) else splits_in(Path(place))
    return [Dataset(split) for split in splits] or [Dataset(place)]


class Dataset:
    """Clips by position. `skipped` lists the files that `prepare` was told to leave out.

    `path` is a folder, or a `Url` that prints without its secrets.
    """

    def __init__(self, path: Location | str) -> None:
        self.path = as_location(path)
        if not isinstance(self.path, Url) and not is_dataset(self.path):
            splits = splits_in(self.path)
            advice = f"choose a split: {some(splits)}" if splits else "`earmark prepare` makes one"
            raise EarmarkError(f"{path} is not a dataset; {advice}")
        index = read_index(self.path)
        self.index, self.skipped = index.filter(HAS_AUDIO).rechunk(), index.filter(~HAS_AUDIO)
        homes = index[HOME].unique() if HOME in index.columns else [self.path]
        self.is_remote = any(map(is_url, homes))

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Clip]:
        return map(self.clip, range(len(self)))

    def info(self, position: int) -> ClipInfo:
        return info_from_row(self.index.row(position, named=True))

    def clip(self, position: int, sample_rate: int | None = None) -> Clip:
        """A clip at its own rate, or at the one given."""
        row = self.index.row(position, named=True)
        name = f"{self.path}/{row['id']}.{row['suffix']}"
        payload = read_payload(self.path, row)
        return Clip(info_from_row(row), *read_audio(payload, sample_rate, name, stored=True))

    def clips(self, positions: Iterable[int], sample_rate: int | None = None) -> list[Clip]:
        """Several clips, which are fetched side by side if they are remote."""
        read = partial(self.clip, sample_rate=sample_rate)
        with ThreadPoolExecutor(REMOTE_READERS) as readers:
            return list(readers.map(read, positions) if self.is_remote else map(read, positions))

    @cached_property
    def durations(self) -> NDArray[np.float64]:
        return self.index.select(DURATION).to_series().to_numpy()

    @cached_property
    def audio_fingerprint(self) -> str:
        """Changes with the audio or its order, but not with labels or location."""
        return digest(self.index["digest"].to_list(), self.index["sample_rate"].to_list())

    @cached_property
    def fingerprint(self) -> str:
        labels = self.index.select("id", "label", "spans").to_dict(as_series=False)
        return digest(self.audio_fingerprint, labels)

    def lasting(self, seconds: float) -> NDArray[np.intp]:
        """The positions of the clips that last this long at least."""
        return np.flatnonzero(self.durations >= seconds)

    def count(self, label: Label) -> int:
        return int((self.index["label"] == label).sum())

    def require_labels(self, purpose: str) -> None:
        if unlabelled := self.index.filter(pl.col("label").is_null())["id"].to_list():
            raise EarmarkError(f"{self.path}: {purpose} needs labels for {some(unlabelled)}")

    def require_both_classes(self, purpose: str) -> None:
        self.require_labels(purpose)
        for label in Label:
            if not self.count(label):
                raise EarmarkError(f"{self.path}: {purpose} needs {label} clips, and it has none")
