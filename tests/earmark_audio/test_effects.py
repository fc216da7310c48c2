import numpy as np
import pytest
from scipy.signal import welch

from earmark_audio import effects

RATE = 16_000


def tone(seconds, hertz=440, level=0.1):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)).astype(
        "f4"
    )


def decibels(audio):
    return 10 * np.log10(np.mean(np.square(audio, dtype="f8")))


def rng():
    return np.random.default_rng(0)


EDITS = {
    "gain": lambda a: effects.gain(a, 12),
    "noise": lambda a: effects.add_noise(a, RATE, 10, rng()),
    "room": lambda a: effects.reverberate(a, RATE, 0.3, rng()),
    "resample": lambda a: effects.resample_round_trip(a, RATE, 11_025),
    "compress": lambda a: effects.compress(a, RATE),
}


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.parametrize("size", [0, 1, 159, 4001])
@pytest.mark.parametrize("level", [0, 0.9])
def test_edits_keep_length_type_and_input(name, size, level):
    audio = tone(1, level=level)[5 : 5 + size]
    kept, edited = audio.copy(), EDITS[name](audio)
    assert edited.dtype == np.float32 and edited.shape == audio.shape
    assert np.isfinite(edited).all() and np.abs(edited).max(initial=0) <= 1.05
    assert np.array_equal(audio, kept) and np.array_equal(edited, EDITS[name](audio))


@pytest.mark.parametrize("level", [None, -70])
def test_trimming_undoes_padding_and_keeps_pauses(level):
    speech = np.concatenate([tone(0.3), np.zeros(3200, "f4"), tone(0.2)])
    padded = effects.add_silence(speech, RATE, 0.5, 0.25, rng(), level)
    assert len(padded) == len(speech) + 12_000
    assert decibels(padded[:8000]) == pytest.approx(level, abs=0.3) if level else not padded[0]
    assert np.array_equal(effects.trim_silence(padded, RATE), speech)


def test_gain_stops_at_full_scale():
    assert decibels(effects.gain(tone(1), -12)) == pytest.approx(decibels(tone(1)) - 12, abs=1e-3)
    assert np.abs(effects.gain(tone(1), 40)).max() == pytest.approx(1)


@pytest.mark.parametrize("colour", [0, 1, 2])
def test_noise_has_its_level_and_slope(colour):
    noise = effects.add_noise(tone(4), RATE, 15, rng(), colour) - tone(4)
    assert decibels(tone(4)) - decibels(noise) == pytest.approx(15, abs=0.01)
    hertz, power = (part[10:-10] for part in welch(noise, RATE, nperseg=512))
    assert np.polyfit(np.log(hertz), np.log(power), 1)[0] == pytest.approx(-colour, abs=0.1)


def test_a_room_decays_in_its_time():
    decay = 10 * np.log10(np.cumsum(effects.room_response(RATE, 0.5, rng())[:0:-1] ** 2)[::-1])
    slope = np.polyfit(np.arange(4000) / RATE, decay[:4000], 1)[0]  # Schroeder's method
    assert -60 / slope == pytest.approx(0.5, rel=0.05)


def test_a_round_trip_removes_only_the_upper_band():
    back = effects.resample_round_trip(tone(1) + tone(1, 6000), RATE, 8000)
    assert np.abs(back - tone(1))[500:-500].max() < 1e-3


def test_compression_divides_a_step_in_level_by_its_ratio():
    out = effects.compress(np.concatenate([tone(1, 400, 0.4), tone(1, 400, 0.1)]), RATE, ratio=4)
    assert decibels(out[:14_000]) - decibels(out[18_000:]) == pytest.approx(12.04 / 4, abs=0.05)
