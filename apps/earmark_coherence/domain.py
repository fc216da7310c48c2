"""A set of clips with their coherence features. Embeddings of datasets are cached."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from earmark_audio.decode import resample
from earmark_audio.windows import has_signal
from earmark_coherence.embedding import WindowEmbedder
from earmark_coherence.statistics import FEATURES, Floats, clip_features, thinned
from earmark_core.errors import BadFilesError, EarmarkError, some
from earmark_core.files import digest
from earmark_core.labels import Label, Status
from earmark_core.progress import progress
from earmark_core.units import Waveform
from earmark_data.dataset import Dataset, names_dataset
from earmark_data.feature_cache import FeatureCache
from earmark_evaluation.inputs import Inputs, Sources, as_list
from earmark_models.provenance import DataSeen

_TIES = ("speaker", "song", "group", "digest")  # clips that share one of these stay together
_TEXT = ("id", "label", "attack", *_TIES)
_CLIPS_AT_ONCE = 256
_OK = pl.col("status") == Status.OK
_Measured = tuple[NDArray[np.float32], NDArray[np.float32], float | None, str | None]


@dataclass(frozen=True)
class Domain:
    """`table` lists every clip. The arrays have a row for each one whose status is ok."""

    name: str
    table: pl.DataFrame
    features: Floats
    static: NDArray[np.float32]  # the mean embedding

    @property
    def scored(self) -> pl.DataFrame:
        return self.table.filter(_OK)

    @property
    def is_spoof(self) -> NDArray[np.bool_]:
        return (self.scored["label"] == Label.SPOOF).to_numpy()

    @property
    def groups(self) -> NDArray[np.integer]:
        return self.all_groups()[self.table.select(_OK).to_series().to_numpy()]

    def all_groups(self) -> NDArray[np.integer]:
        """A number for each clip, which clips share if a chain of `_TIES` links them."""
        rows = self.table.with_row_index("row")
        first = pl.col("row").first()
        links = pl.concat(rows.drop_nulls(tie).select("row", to=first.over(tie)) for tie in _TIES)
        graph = coo_array((np.ones(len(links)), links.to_numpy().T), shape=(len(rows),) * 2)
        return connected_components(graph, directed=False)[1]

    def where(self, kept: ArrayLike, name: str | None = None) -> "Domain":
        """The clips of `table` that a mask keeps."""
        mask = np.asarray(kept, dtype=bool)
        rows = mask[self.table.select(_OK).to_series().to_numpy()]
        return Domain(
            name or self.name, self.table.filter(mask), self.features[rows], self.static[rows]
        )

    def without(self, other: "Domain") -> "Domain":
        shared = self.table["digest"].is_in(other.table["digest"].drop_nulls().to_list())
        return self.where(~shared.fill_null(False))

    def with_features(self, features: Floats) -> "Domain":
        return replace(self, features=features)

    def coverage(self) -> str:
        left_out = self.table.filter(~_OK)["status"].value_counts().sort("status").rows()
        reasons = "".join(f", {count} {status.replace('_', ' ')}" for status, count in left_out)
        return f"{len(self.features)} of {len(self.table)} clips scored{reasons}"

    def require_both_classes(self) -> None:
        if unlabelled := self.table.filter(pl.col("label").is_null())["id"].to_list():
            raise EarmarkError(f"{self.name} needs labels for {some(unlabelled)}")
        if missing := set(Label) - set(self.scored["label"]):
            raise EarmarkError(
                f"{self.name} has no {min(missing)} clip to learn from or test on "
                f"({self.coverage()})"
            )

    def seen(self, role: str) -> DataSeen:
        speakers = self.scored["speaker"].drop_nulls().unique().sort().to_list()
        return DataSeen(self.name, role, speakers, self.fingerprint(), [*self.scored["digest"]])

    def fingerprint(self) -> str:
        return digest(
            self.table.select(_TEXT).rows(), np.ascontiguousarray(self.features).tobytes()
        )


def join(name: str, parts: Sequence[Domain]) -> Domain:
    return Domain(
        name,
        pl.concat(part.table for part in parts),
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.static for part in parts]),
    )


def measure(name: str, sources: Sources, embedder: WindowEmbedder) -> Domain:
    """Datasets, files and folders as one domain."""
    given = as_list(sources)
    packed = [source for source in given if names_dataset(source)]
    inputs = [Inputs(dataset) for dataset in packed]
    if len(packed) < len(given) or not given:
        inputs.append(Inputs([source for source in given if source not in packed]))
    return join(name, [_measure(name, part, embedder) for part in inputs])


def _measure(name: str, inputs: Inputs, embedder: WindowEmbedder) -> Domain:
    clips = (
        _from_cache(inputs.datasets[0], embedder) if inputs.datasets else _live(inputs, embedder)
    )
    rows: list[tuple[str, float | None, float, str | None]] = []
    features, static = [np.empty((0, len(FEATURES)))], []
    while chunk := list(islice(clips, _CLIPS_AT_ONCE)):
        usable = []
        for windows, ((signal, bandwidth),), duration, audio_digest in chunk:
            status = Status.OK if signal else Status.SILENT
            status = status if len(windows) else Status.TOO_SHORT
            status = Status.UNREADABLE if duration is None else status
            rows.append((status.value, duration, float(bandwidth), audio_digest))
            usable += [windows] if status == Status.OK else []
        features.append(clip_features(usable))
        static += [windows.mean(axis=0) for windows in usable]
    schema = {"status": str, "duration": float, "bandwidth": float, "digest": str}
    table = inputs.table.hstack(pl.DataFrame(rows, schema, orient="row"))
    absent = {column: pl.lit(None, pl.String) for column in _TEXT if column not in table.columns}
    table = table.with_columns(**absent).select(*_TEXT, "status", "duration", "bandwidth")
    means = np.array(static, np.float32).reshape(-1, embedder.width)
    return Domain(name, table, np.concatenate(features), means)


def _from_cache(dataset: Dataset, embedder: WindowEmbedder) -> Iterator[_Measured]:
    positions = np.arange(len(dataset))
    windows, acoustics = (FeatureCache(dataset, positions, e) for e in (embedder, Acoustics()))
    for row, audio_digest in enumerate(dataset.index["digest"]):
        yield windows[row], acoustics[row], float(dataset.durations[row]), audio_digest
    for _ in range(len(dataset.skipped)):
        yield np.empty(0, np.float32), np.zeros((1, 2), np.float32), None, None


def _live(inputs: Inputs, embedder: WindowEmbedder) -> Iterator[_Measured]:
    problems, rate = [], embedder.sample_rate
    with progress("Embedding", len(inputs)) as advance:
        for clip in inputs.load(rate):
            if clip.audio is None:
                problems.append(str(clip.error))
            elif not problems:
                acoustics = Acoustics().extract([resample(clip.audio, rate, Acoustics.sample_rate)])
                yield embedder.extract([clip.audio])[0], acoustics[0], clip.duration, clip.digest
            advance(1)
    if problems:
        raise BadFilesError(problems, "Remove them, or pack the rest with `prepare --skip-bad`.")


class Acoustics:
    """Whether a clip has a signal, and the highest frequency within 60 dB of its strongest."""

    sample_rate = 48_000
    _FRAME, _FRAMES, _RANGE = 2048, 512, 1e-6

    def fingerprint(self) -> str:
        return digest("acoustics", self._FRAME, self._FRAMES, self._RANGE)

    def extract(self, waveforms: Sequence[Waveform]) -> list[NDArray[np.float32]]:
        return [np.array([[has_signal(w), self.bandwidth(w)]], np.float32) for w in waveforms]

    def bandwidth(self, audio: Waveform) -> float:
        frames = audio[: len(audio) // self._FRAME * self._FRAME].reshape(-1, self._FRAME)
        spectra = np.fft.rfft(thinned(frames, self._FRAMES) * np.blackman(self._FRAME))
        power = (np.abs(spectra) ** 2).sum(axis=0)
        highest = np.flatnonzero(power > power.max() * self._RANGE).max(initial=0)
        return float(highest * self.sample_rate / self._FRAME)
