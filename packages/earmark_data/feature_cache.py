"""A frozen encoder's features, computed once and kept as shards."""

import io
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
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
from earmark_data.float32 import whole_float32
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
        layered = isinstance(extractor, LayeredExtractor)
        self.folders = [
            (root or cache_root())
            / "features"
            / digest(_LAYOUT, own, precision, dataset.audio_fingerprint, order.tolist())
            for own in (extractor.layer_fingerprints() if layered else [extractor.fingerprint()])  # type: ignore[attr-defined]
        ]
        numbers = np.cumsum(dataset.durations[order]) // _SECONDS_PER_SHARD
        shards = dict(enumerate(np.split(order, np.flatnonzero(np.diff(numbers)) + 1)))
        if any(map(self._lacking, shards)):
            self._check_space(dataset, shards, extractor, precision)
            self._build(dataset, shards, extractor, precision)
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

    def _lacking(self, number: int) -> list[Path]:
        return [folder for folder in self.folders if not _locations(folder, number).exists()]

    def _check_space(
        self,
        dataset: Dataset,
        shards: dict[int, NDArray[np.intp]],
        extractor: FeatureExtractor,
        precision: Precision,
    ) -> None:
        """An extractor that declares no grid and width is taken to give next to nothing."""
        grid, width = getattr(extractor, "frame_grid", None), getattr(extractor, "width", 0)
        rate = width / len(self.folders) / grid.step * np.dtype(precision).itemsize if grid else 0
        needed = sum(
            len(self._lacking(number)) * (dataset.durations[own] * rate + _BYTES_PER_CLIP).sum()
            for number, own in shards.items()
        )
        root = self.folders[0].parent
        root.mkdir(parents=True, exist_ok=True)
        if needed > (free := shutil.disk_usage(root).free):
            raise EarmarkError(
                f"the features of {dataset.path} need about {decimal(int(needed))} more, and "
                f"{root} has {decimal(free)} free; make room, or point EARMARK_CACHE elsewhere"
            )

    def _build(
        self,
        dataset: Dataset,
        shards: dict[int, NDArray[np.intp]],
        extractor: FeatureExtractor,
        precision: Precision,
    ) -> None:
        pending = dict(shards)
        with progress(f"Encoding {dataset.path.name}", sum(map(len, shards.values()))) as advance:
            for patience in (0, -1):  # first take the shards that are free, then wait for others
                for number, positions in list(pending.items()):
                    with suppress(Timeout), ExitStack() as locks:
                        for folder in sorted(self._lacking(number)):
                            folder.mkdir(parents=True, exist_ok=True)
                            locks.enter_context(
                                FileLock(folder / f"{number}.lock", timeout=patience)
                            )
                        if self._lacking(number):
                            self._write(number, dataset, positions, extractor, precision, advance)
                        else:
                            advance(len(positions))
                        del pending[number]

    def _write(
        self,
        number: int,
        dataset: Dataset,
        positions: NDArray[np.intp],
        extractor: FeatureExtractor,
        precision: Precision,
        advance: Callable[[int], None],
    ) -> None:
        locations: dict[Path, list[dict[str, Any]]] = {
            folder: [] for folder in self._lacking(number)
        }
        for folder in locations:
            discard_scratch(folder / shard_name(number))
        with whole_float32(), ExitStack() as stack:
            writers = {
                f: stack.enter_context(write_shard(f / shard_name(number))) for f in locations
            }
            for start in range(0, len(positions), _CLIPS_PER_CALL):
                batch = positions[start : start + _CLIPS_PER_CALL].tolist()
                clips = dataset.clips(batch, extractor.sample_rate)
                extracted = extractor.extract([clip.audio for clip in clips])
                for position, clip, features in zip(batch, clips, extracted, strict=True):
                    layers = dict(
                        zip(self.folders, np.split(features, len(self.folders), -1), strict=True)
                    )
                    for folder, writer in writers.items():
                        payload = _serialise(layers[folder], precision, clip.info.id)
                        locations[folder].append(
                            writer.add(position, "npy", payload, {"id": clip.info.id})
                        )
                advance(len(batch))
        for folder, rows in locations.items():
            with atomic(_locations(folder, number)) as scratch:
                pl.DataFrame(rows, schema=LOCATION_SCHEMA).write_parquet(scratch)


def _locations(folder: Path, number: int) -> Path:
    """Written after its shard, so it also marks the shard as done."""
    return (folder / shard_name(number)).with_suffix(".parquet")


def _serialise(features: NDArray[np.float32], precision: Precision, clip: str) -> bytes:
    if not np.abs(features).max(initial=0) <= np.finfo(precision).max:
        raise EarmarkError(f"the features of {clip} are NaN or too large for {precision}")
    buffer = io.BytesIO()
    np.save(buffer, features.astype(precision, copy=False))
    return buffer.getvalue()
