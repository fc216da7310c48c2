import numpy as np
import pytest
import torch
from scipy import linalg, signal

from earmark_models.detector import valid_mask
from earmark_models.signal import WIDTH, SignalHead, lpc_residual, signal_features
from tests.factories import noise


def voice(seconds=0.5):
    """Pulses through two resonances."""
    pulses = np.zeros(round(16_000 * seconds))
    pulses[40::130] = 1
    poles = 0.97 * np.exp(1j * np.array([0.2, -0.2, 0.9, -0.9]))
    audio = signal.lfilter([0.01], np.poly(poles).real, pulses + 0.05 * noise(seconds))
    return torch.from_numpy(audio).float()


def test_the_residual_is_that_of_scipy_and_shows_the_pulses():
    frame = voice()[1300:1812]
    windowed = frame.double().numpy() * signal.get_window("hann", 512)
    lags = np.correlate(windowed, windowed, "full")[511:532]
    expected = signal.lfilter([1, *-linalg.solve_toeplitz(lags[:-1], lags[1:])], 1, frame)
    found = lpc_residual(frame[None])[0].numpy()
    np.testing.assert_allclose(found[20:], expected[20:], atol=1e-5)
    assert sorted(20 + np.argsort(-found[20:])[:4]) == [40, 170, 300, 430]


@pytest.mark.parametrize("gain", [-1, 0.01, -7])
def test_level_and_polarity_change_nothing(gain):
    plain, changed = (signal_features(own * voice(), 200, 320, 24) for own in (1, gain))
    torch.testing.assert_close(changed, plain, atol=0.02, rtol=0)


def test_silence_gives_finite_features():
    for audio in (torch.zeros(8000), torch.cat([torch.zeros(4000), voice(0.25)])):
        assert signal_features(audio, 200, 320, 24).isfinite().all()


def test_a_click_is_loudest_in_the_frame_that_is_centred_on_it():
    audio = torch.from_numpy(noise(0.5)) / 100
    audio[200 + 7 * 320] = 1
    assert signal_features(audio, 200, 320, 24)[:, :514].mean(1).argmax() == 7


def test_a_clip_scores_the_same_in_any_batch():
    torch.manual_seed(0)
    head = SignalHead(filters=4, channels=8)
    head.build(WIDTH + 3, 1)
    features, mask = torch.randn(3, 12, WIDTH + 3), valid_mask(torch.tensor([12, 5, 9]), 12)
    together, alone = head.eval()(features, mask), head(features[1:2, :5], mask[1:2, :5])
    torch.testing.assert_close(together[1, :5], alone[0])
