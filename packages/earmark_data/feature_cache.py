"""A frozen encoder's features, computed once and kept as shards."""

import io
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import platformdirs
import polars as pl
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from rich.filesize import decimal

from earmark_core.errors import EarmarkError
from earmark_core.files import atomic, digest, discard_scratch
from earmark_core.progress import progress
from earmark_core.protocols import FeatureExtractor, LayeredExtractor
from earmark_core.tables import read_parquet
from earmark_data.dataset import Dataset
from earmark_data.shards import LOCATION_SCHEMA, read_payload, shard_name, write_shard

Precision = Literal["float32", "float16"]

_LAYOUT = 1  # part of the key: raise it when the same encoder would give other features
_SECONDS_PER_SHARD = 600
_CLIPS_PER_CALL = 32
_BYTES_PER_CLIP = 2048  # tar headers, padding and the id


def cache_root() -> Path:
    return Path(os.environ.get("EARMARK_CACHE") or platformdirs.user_cache_dir("earmark"))


class FeatureCache:
    """The features of some of a dataset's clips, by their position in it.

    Processes that build the same cache share the work shard by shard, and a build that was
    stopped goes on from the shards that it finished. Each layer is kept by itself, so one pass
    for several layers serves any choice among them.
    """

    def __init__(
        self,
        dataset: Dataset,
        positions: NDArray[np.intp],
        extractor: FeatureExtractor,
        precision: Precision = "float32",
        root: Path | None = None,
    ) -> None:
        # Similar lengths go together, so that the extractor's batches hold little padding.
        order = positions[np.argsort(dataset.durations[positions], kind="stable")]
        layered = isinstance(extractor, LayeredExtractor) and extractor.layer_fingerprints()
        key = (precision, dataset.audio_fingerprint, order.tolist())
        self.folders = [
            (root or cache_root()) / "features" / digest(_LAYOUT, own, *key)
            for own in layered or [extractor.fingerprint()]
        ]
        numbers = np.cumsum(dataset.durations[order]) // _SECONDS_PER_SHARD
        shards = dict(enumerate(np.split(order, np.flatnonzero(np.diff(numbers)) + 1)))
        _Builder(dataset, extractor, precision, self.folders, shards).build()
        self._indexes = [
            pl.concat(read_parquet(_locations(folder, number))[0] for number in shards)
            for folder in self.folders
        ]
        self._row_of = dict(zip(order.tolist(), range(len(order)), strict=True))

    def __getitem__(self, position: int) -> NDArray[np.float32]:
        layers = []
        for folder, index in zip(self.folders, self._indexes, strict=True):
            try:
                payload = read_payload(folder, index.row(self._row_of[position], named=True))
            except EarmarkError as error:
                raise EarmarkError(f"{error}; delete {folder} to compute it again") from None
            layers.append(np.load(io.BytesIO(payload)))
        return np.concatenate(layers, axis=-1, dtype=np.float32)


@dataclass(frozen=True)
class _Builder:
    """Apart from the cache, which goes to loader workers and must not take the extractor along."""

    dataset: Dataset
    extractor: FeatureExtractor
    precision: Precision
    folders: list[Path]  # one for each layer
    shards: dict[int, NDArray[np.intp]]  # the positions in each

    def build(self) -> None:
        if not any(map(self._lacking, self.shards)):
            return
        self._check_space()
        pending, total = dict(self.shards), sum(map(len, self.shards.values()))
        with progress(f"Encoding {self.dataset.path.name}", total) as advance:
            for patience in (0, -1):  # first take the shards that are free, then wait for others
                for number in list(pending):
                    with suppress(Timeout):
                        self._claim(number, patience, advance)
                        del pending[number]

    def _lacking(self, number: int) -> list[Path]:
        return [folder for folder in self.folders if not _locations(folder, number).exists()]

    def _check_space(self) -> None:
        """An extractor that declares no grid and width is taken to give next to nothing."""
        grid = getattr(self.extractor, "frame_grid", None)
        width = getattr(self.extractor, "width", 0) / len(self.folders)
        rate = width / grid.step * np.dtype(self.precision).itemsize if grid else 0
        sizes = self.dataset.durations * rate + _BYTES_PER_CLIP
        needed = sum(len(self._lacking(n)) * sizes[own].sum() for n, own in self.shards.items())
        root = self.folders[0].parent
        root.mkdir(parents=True, exist_ok=True)
        if needed > (free := shutil.disk_usage(root).free):
            raise EarmarkError(
                f"the features of {self.dataset.path} need about {decimal(int(needed))} more, and "
                f"{root} has {decimal(free)} free; make room, or point EARMARK_CACHE elsewhere"
            )

    def _claim(self, number: int, patience: int, advance: Callable[[int], None]) -> None:
        with ExitStack() as locks:
            for folder in sorted(self._lacking(number)):
                folder.mkdir(parents=True, exist_ok=True)
                locks.enter_context(FileLock(folder / f"{number}.lock", timeout=patience))
            if lacking := self._lacking(number):  # another process may have just written it
                self._write(number, lacking, advance)
            else:
                advance(len(self.shards[number]))

    def _write(self, number: int, lacking: list[Path], advance: Callable[[int], None]) -> None:
        name, positions = shard_name(number), self.shards[number].tolist()
        locations: dict[Path, list[dict[str, Any]]] = {folder: [] for folder in lacking}
        for folder in lacking:
            discard_scratch(folder / name)
        with ExitStack() as stack:
            writers = {own: stack.enter_context(write_shard(own / name)) for own in lacking}
            for position, clip, layers in self._extract(positions):
                for folder, writer in writers.items():
                    payload = _serialise(layers[folder], self.precision, clip)
                    locations[folder].append(writer.add(position, "npy", payload, {"id": clip}))
                advance(1)
        for folder, rows in locations.items():
            with atomic(_locations(folder, number)) as scratch:
                pl.DataFrame(rows, schema=LOCATION_SCHEMA).write_parquet(scratch)

    def _extract(
        self, positions: list[int]
    ) -> Iterator[tuple[int, str, dict[Path, NDArray[np.float32]]]]:
        """Each clip's position and id, and its features by their layer's folder."""
        for start in range(0, len(positions), _CLIPS_PER_CALL):
            batch = positions[start : start + _CLIPS_PER_CALL]
            clips = self.dataset.clips(batch, self.extractor.sample_rate)
            extracted = self.extractor.extract([clip.audio for clip in clips])
            for position, clip, features in zip(batch, clips, extracted, strict=True):
                layers = np.split(features, len(self.folders), -1)
                yield position, clip.info.id, dict(zip(self.folders, layers, strict=True))


def _locations(folder: Path, number: int) -> Path:
    """Written after its shard, so it also marks the shard as done."""
    return (folder / shard_name(number)).with_suffix(".parquet")


def _serialise(features: NDArray[np.float32], precision: Precision, clip: str) -> bytes:
    if not np.abs(features).max(initial=0) <= np.finfo(precision).max:
        raise EarmarkError(f"the features of {clip} are NaN or too large for {precision}")
    buffer = io.BytesIO()
    np.save(buffer, features.astype(precision, copy=False))
    return buffer.getvalue()
