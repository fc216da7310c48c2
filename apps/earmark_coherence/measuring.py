"""From audio to a domain. Embeddings of datasets are cached."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from earmark_audio.decode import resample
from earmark_audio.windows import has_signal
from earmark_coherence.domain import TEXT_COLUMNS, Domain, join
from earmark_coherence.embedding import WindowEmbedder
from earmark_coherence.statistics import FEATURES, clip_features, thinned
from earmark_core.errors import BadFilesError
from earmark_core.files import digest
from earmark_core.labels import Status
from earmark_core.progress import progress
from earmark_core.units import Waveform
from earmark_data.dataset import Dataset, names_dataset
from earmark_data.feature_cache import FeatureCache
from earmark_evaluation.inputs import Inputs, Sources, as_list

_CLIPS_AT_ONCE = 256
_Measured = tuple[NDArray[np.float32], NDArray[np.float32], float | None, str | None]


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
    absent = {
        column: pl.lit(None, pl.String) for column in TEXT_COLUMNS if column not in table.columns
    }
    table = table.with_columns(**absent).select(*TEXT_COLUMNS, "status", "duration", "bandwidth")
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
