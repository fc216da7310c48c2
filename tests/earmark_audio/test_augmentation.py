import numpy as np
import pytest

from earmark_audio.augmentation import RandomExcerpt, RandomNoise
from earmark_core.clip import Clip, ClipInfo
from earmark_core.labels import Label
from earmark_core.spans import Span
from tests.factories import RATE, noise


@pytest.mark.parametrize("seed", range(40))
def test_an_excerpt_keeps_its_spans_on_the_fake_samples(seed):
    rng = np.random.default_rng(seed)
    audio = np.concatenate([np.zeros(RATE), noise(2, seed), np.zeros(RATE)]).astype("f4")
    start = int(rng.integers(3 * RATE))
    audio[start : start + 4000] = 0.5
    info = ClipInfo("a", Label.SPOOF, spans=(Span(start / RATE, (start + 4000) / RATE),))
    cut = RandomExcerpt(0.5, 1.5, trimmed=0.5, prefixes=0.5)(Clip(info, audio, RATE), rng)
    fake = np.flatnonzero(cut.audio == 0.5)
    assert 0.5 <= cut.duration <= 1.5 and cut.info.label == Label.SPOOF
    assert np.array(cut.info.spans) * RATE == pytest.approx(np.array([[fake[0], fake[-1] + 1]]))


def test_a_trimmed_prefix_starts_with_the_speech():
    speech = noise(2)
    clip = Clip(ClipInfo("a", Label.BONAFIDE), np.pad(speech, RATE), RATE)
    cut = RandomExcerpt(1, 1, trimmed=1, prefixes=1)(clip, np.random.default_rng(0))
    assert np.array_equal(cut.audio, speech[:RATE])


def test_noise_has_the_level_that_is_asked_for():
    clip = Clip(ClipInfo("a"), noise(1), RATE)
    added = RandomNoise(1, (20, 20))(clip, np.random.default_rng(0)).audio - clip.audio
    assert np.linalg.norm(added) / np.linalg.norm(clip.audio) == pytest.approx(0.1, rel=1e-3)
