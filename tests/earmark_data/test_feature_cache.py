import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest

from earmark_core.clip import ClipInfo
from earmark_core.errors import EarmarkError
from earmark_core.grid import FrameGrid
from earmark_core.labels import Label
from earmark_data import feature_cache
from earmark_data.corpora.reader import Entry
from earmark_data.feature_cache import FeatureCache
from earmark_data.prepare import write_datasets

ALL = np.arange(4)


class Frames:
    sample_rate = 16000

    def __init__(self, gain=1.0, limit=99):
        self.gain, self.limit, self.clips = gain, limit, 0

    def fingerprint(self):
        return str(self.gain)

    def extract(self, waveforms):
        if self.clips >= self.limit:
            raise KeyboardInterrupt
        self.clips += len(waveforms)
        return [audio.reshape(-1, 8) * self.gain for audio in waveforms]


@pytest.fixture
def make(tmp_path, write_noise):
    def dataset(out, prefix="a", rate=16000, label=None):
        paths = [write_noise(f"{prefix}{n}.wav", 1600 - 160 * n, rate) for n in range(4)]
        entries = [Entry(path, ClipInfo(path.stem, label)) for path in paths]
        return write_datasets(entries, tmp_path / out)[""]

    return dataset


def test_features_are_computed_once_wherever_the_audio_lies(tmp_path, make):
    extractor = Frames()
    for dataset in (make("first"), make("relabelled", label=Label.SPOOF)):
        cache = FeatureCache(dataset, ALL, extractor, root=tmp_path)
        assert all(np.array_equal(cache[n].ravel(), dataset.clip(n).audio) for n in range(4))
    assert extractor.clips == 4


def test_the_key_changes_with_encoder_precision_clips_audio_and_rate(tmp_path, make):
    dataset = make("first")
    settings = [
        (dataset, ALL, Frames()),
        (dataset, ALL, Frames(2)),
        (dataset, ALL, Frames(), "float16"),
        (dataset, ALL[1:], Frames()),
        (make("other", prefix="b"), ALL, Frames()),
        (make("slower", rate=8000), ALL, Frames()),
    ]
    assert len({FeatureCache(*one, root=tmp_path).folders[0] for one in settings}) == len(settings)


def test_a_stopped_build_keeps_its_finished_shards(tmp_path, make, monkeypatch):
    monkeypatch.setattr(feature_cache, "_SECONDS_PER_SHARD", 0.01)
    dataset, extractor = make("first"), Frames()
    with pytest.raises(KeyboardInterrupt):
        FeatureCache(dataset, ALL, Frames(limit=3), root=tmp_path)
    cache = FeatureCache(dataset, ALL, extractor, root=tmp_path)
    assert extractor.clips == 1
    assert all(np.array_equal(cache[n].ravel(), dataset.clip(n).audio) for n in range(4))


@pytest.mark.parametrize("gain", [1e6, np.nan])
def test_features_that_the_precision_cannot_hold_are_refused(tmp_path, make, gain):
    with pytest.raises(EarmarkError, match="NaN or too large for float16"):
        FeatureCache(make("first"), ALL, Frames(gain), "float16", tmp_path)


def test_two_runs_share_the_work(tmp_path, make, monkeypatch):
    monkeypatch.setattr(feature_cache, "_SECONDS_PER_SHARD", 0.01)
    dataset, both_at_work = make("first"), Barrier(2, timeout=60)

    class Meeting(Frames):
        def extract(self, waveforms):
            if not self.clips:
                both_at_work.wait()
            return super().extract(waveforms)

    extractors = [Meeting(), Meeting()]
    with ThreadPoolExecutor(2) as runs:
        for cache in runs.map(
            lambda own: FeatureCache(dataset, ALL, own, root=tmp_path), extractors
        ):
            assert all(np.array_equal(cache[n].ravel(), dataset.clip(n).audio) for n in range(4))
    assert sum(extractor.clips for extractor in extractors) == 4


def test_a_cache_that_would_not_fit_is_refused_before_any_work(tmp_path, make, monkeypatch):
    dataset, extractor = make("first"), Frames()
    extractor.frame_grid, extractor.width = FrameGrid.cells(8 / 16000), 8
    (folder,) = FeatureCache(dataset, ALL, extractor, root=tmp_path / "roomy").folders
    size, disk = sum(path.stat().st_size for path in folder.iterdir()), SimpleNamespace()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    disk.free, extractor.clips = int(0.8 * size), 0
    with pytest.raises(EarmarkError, match=r"need about .* kB more.*EARMARK_CACHE"):
        FeatureCache(dataset, ALL, extractor, root=tmp_path)
    assert extractor.clips == 0
    disk.free = int(1.2 * size)
    FeatureCache(dataset, ALL, extractor, root=tmp_path)
    disk.free = 0
    assert len(FeatureCache(dataset, ALL, extractor, root=tmp_path)[0]) == 200
