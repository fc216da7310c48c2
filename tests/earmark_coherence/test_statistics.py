import warnings

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import pdist

from earmark_coherence import statistics
from earmark_coherence.embedding import WindowEmbedder
from earmark_coherence.measuring import Acoustics
from earmark_coherence.statistics import (
    FEATURES,
    LENGTH_FREE_FEATURES,
    PAPER_FEATURES,
    clip_features,
    distribution_statistics,
    pair_similarities,
    unit_vectors,
)
from tests.factories import RATE, Spectra, noise


def named(values):
    return dict(zip(PAPER_FEATURES, distribution_statistics([np.array(values)])[0], strict=True))


def test_the_values_that_the_authors_code_gives():
    found = named([0.61, 0.72, 0.74, 0.78, 0.80, 0.83, 0.85, 0.88, 0.90, 0.97])
    expected = [
        *(0.808, 0.097242, 0.009456, 0.61, 0.97, 0.36, -0.358074, -0.305257, 0.279675),
        *(0.6595, 0.709, 0.75, 0.815, 0.8725, 0.907, 0.9385, 0.1225, 0, 0.8125, 2.302585),
        *(0.067327, 0.120349, 0.011703, -32.281769, 1.173025, 0.340278, 0.007, 0.992478, 0.713751),
    ]
    assert [*found.values()] == pytest.approx(expected, abs=1e-6)


def test_clips_of_mixed_lengths_agree_with_scipy_one_by_one():
    rng = np.random.default_rng(0)
    clips = [rng.beta(8, 2, size).round(2) for size in rng.choice([10, 15, 21, 300], 40)]
    for values, row in zip(clips, distribution_statistics(clips), strict=True):
        found = dict(zip(PAPER_FEATURES, row, strict=True))
        with warnings.catch_warnings(action="ignore"):
            expected = {
                "entropy": stats.entropy(np.histogram(values, 20)[0]),  # rounding hits the edges
                "skewness": stats.skew(values),
                "kurtosis": stats.kurtosis(values),
                "trimmed_mean": stats.trim_mean(values, 0.1),
                "gini_coefficient": np.abs(values - values[:, None]).mean() / 2 / values.mean(),
                "normaltest_p": stats.normaltest(values).pvalue,
            }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("values", "undefined"),
    [
        ([0.1, 0.5, 0.7], {"bimodality_coefficient", "shapiro_p", "normaltest_p"}),
        (np.linspace(0, 1, 6), {"shapiro_p", "normaltest_p"}),
        (np.linspace(0, 1, 5050), {"shapiro_p"}),
        ([0.7] * 10, {"skewness", "kurtosis", "bimodality_coefficient", "normaltest_p"}),
    ],
)
def test_what_is_undefined(values, undefined):
    assert {name for name, value in named(values).items() if not np.isfinite(value)} == undefined


def test_pairs_are_all_cosines_and_are_bounded_for_long_recordings(monkeypatch):
    windows = np.random.default_rng(0).normal(size=(600, 8))
    assert pair_similarities(unit_vectors(windows)) == pytest.approx(1 - pdist(windows, "cosine"))
    whole = clip_features([windows])[0]
    monkeypatch.setattr(statistics, "MAX_PAIRED_WINDOWS", 100)
    thinned = clip_features([windows])[0]
    assert thinned[FEATURES.index("n_samples")] == 4950
    assert (thinned[-6:] == whole[-6:]).all()


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_length_free_features_ignore_duration_where_entropy_and_mean_do_not():
    rng = np.random.default_rng(0)

    def clips(windows):
        steps = rng.normal(1, 1, (400, windows + 1, 16))
        return clip_features(list(steps[:, 1:] + steps[:, :-1]))  # neighbours overlap by half

    p_values = dict(zip(FEATURES, stats.ttest_ind(clips(3), clips(20)).pvalue, strict=True))
    assert min(p_values[name] for name in LENGTH_FREE_FEATURES) > 0.001
    assert max(p_values["entropy"], p_values["mean"]) < 1e-9


def test_windows_are_whole_and_scaled_by_the_peak_of_the_file():
    audio = noise(5.9)
    audio[-1] = -0.9  # in the tail that no window holds
    embedder = WindowEmbedder(Spectra())
    short, found, exact = embedder.extract([audio[: 4 * RATE - 1], audio, audio[: 4 * RATE]])
    assert (len(short), len(found), len(exact)) == (0, 4, 3)
    last = Spectra()([torch.from_numpy(audio[3 * RATE : 5 * RATE] / 0.9)])[0].mean(0)
    assert found[3] == pytest.approx(last.numpy(), rel=1e-5)


@pytest.mark.parametrize("hertz", [4000, 8000, 20_000])
def test_bandwidth(hertz):
    spectrum = np.fft.rfft(noise(1, rate=48_000))
    spectrum[hertz:] = 0
    assert Acoustics().bandwidth(np.fft.irfft(spectrum)) == pytest.approx(hertz, abs=150)
