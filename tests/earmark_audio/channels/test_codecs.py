import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from earmark_audio.channels import offers
from earmark_audio.channels.stage import parse_stages
from earmark_audio.decode import read_audio, resample
from earmark_audio.pcm import to_pcm
from earmark_core.clip import Clip, ClipInfo

OFFERS = [offer for offer in offers() if offer.codec != "evs"]
CODECS = list(dict.fromkeys(offer.codec for offer in OFFERS))
CONCEALING = list(dict.fromkeys(offer.codec for offer in OFFERS if offer.conceals))
WITH_DTX = ["opus", "speex-wb", "amr-wb", "amr-nb"]
OTHER_RATES = [
    *(f"opus:bitrate=32k,rate={rate}" for rate in ("8k", "12k", "24k", "48k")),
    *(f"{codec}:bitrate=48k,rate={rate}" for codec in ("mp3", "aac") for rate in ("8k", "44.1k")),
]


def rms(audio):
    return np.sqrt(np.mean(np.square(audio, dtype=float), axis=-1))


def lag(sent, received):
    """By whitened cross-correlation, which the codecs' high-pass filters do not bias."""
    spectrum = np.fft.rfft(received, 2**17) * np.fft.rfft(sent, 2**17).conj()
    correlation = np.fft.irfft(spectrum / (np.abs(spectrum) ** 0.8 + 1e-12))
    return int(np.fft.fftshift(correlation).argmax()) - 2**16


@pytest.mark.parametrize("codec", CODECS)
def test_every_setting_keeps_timing_and_gives_its_own_result(send, voice, codec):
    results = {offer.spec(): send(offer.spec(), voice) for offer in offers(codec)}
    for spec, received in results.items():
        assert received.shape == voice.shape and received.dtype == np.float32
        # That one is a vocoder, which keeps no phase to correlate.
        assert abs(lag(voice, received)) <= 1 or spec == "speex-wb:quality=0"
    assert np.corrcoef(voice, received)[0, 1] > 0.85
    results.pop("mp3:bitrate=160k", None)  # LAME has no use for more than 144k at 16 kHz
    assert len({audio.tobytes() for audio in [voice, *results.values()]}) == len(results) + 1


@pytest.mark.parametrize("spec", [*OTHER_RATES, "amr-wb+g711-alaw+opus:bitrate=24k+mp3"])
def test_other_rates_and_chains_keep_timing(send, voice, spec):
    assert abs(lag(voice, send(spec, voice))) <= 1


@pytest.mark.parametrize("codec", CODECS)
def test_real_speech_is_aligned_to_the_sample(send, shared, codec):
    speech, _ = read_audio(min((shared / "data/LibriSpeech/test-clean").rglob("*.flac")))
    assert lag(speech[:48000], send(codec, speech[:48000])) == 0


@pytest.mark.parametrize("codec", CODECS)
def test_any_rate_and_length_is_kept_to_the_end(send, voice, codec):
    for rate in (8000, 11025, 44100, 96000):
        audio = resample(voice[:5003], 16000, rate)
        received = send(codec, audio, rate)
        assert len(received) == len(audio) and abs(lag(audio, received)) <= rate / 8000
        assert rms(received[-rate // 100 :]) > 0.4 * rms(audio[-rate // 100 :])
        for length in (0, 1, 2, 7, 441):
            assert len(send(codec, audio[:length], rate)) == length


def test_mp3_that_the_encoder_holds_back_is_delivered(send, voice):
    audio = np.tile(voice, 3)
    assert np.corrcoef(audio, send("mp3:bitrate=128k,rate=44.1k", audio))[0, 1] > 0.99


@pytest.mark.parametrize("codec", CODECS)
def test_loud_audio_clips_and_does_not_wrap(send, codec):
    loud = (1.6 * np.sin(2 * np.pi * 400 * np.arange(8000) / 16000)).astype(np.float32)
    received = send(codec, loud)
    peaks = (np.abs(loud) > 1.2) & (np.arange(8000) > 2000) & (np.arange(8000) < 7500)
    assert np.abs(received).max() <= 1
    assert (np.sign(received) == np.sign(loud))[peaks].all()


@pytest.mark.parametrize("codec", CODECS)
def test_overdriven_speech_survives(send, voice, codec):
    clipped = (voice * 12).clip(-1, 1)
    loud, quiet = (np.corrcoef(clipped, send(codec, clipped * g))[0, 1] for g in (1, 0.25))
    assert loud > quiet - 0.1


def packets_and_codec(channel, spec, voice):
    (stage,) = parse_stages(str(channel(spec)))
    return to_pcm(resample(voice, 16000, stage.codec.sample_rate)).reshape(50, -1), stage.codec


@pytest.mark.parametrize("name", CONCEALING)
def test_a_lost_packet_is_concealed_from_the_past_alone(channel, voice, name):
    packets, codec = packets_and_codec(channel, f"{name}:loss=0.1", voice)
    lost = np.isin(np.arange(50), range(20, 32))
    whole = codec.round_trip(packets.copy(), np.zeros(50, bool))
    concealed = codec.round_trip(packets.copy(), lost)
    assert np.array_equal(concealed[:20], whole[:20])
    tail = np.s_[20, -codec.packet_size // 4 :]  # past the codec's delay
    assert 0.15 < rms(concealed[tail]) / rms(whole[tail]) < 1.5
    assert rms(concealed[31]) < 0.5 * rms(whole[31])  # it fades,
    assert rms(concealed[45]) > 0.5 * rms(whole[45])  # and comes back
    packets[20:] = 0
    assert np.array_equal(codec.round_trip(packets, lost)[:32], concealed[:32])


@pytest.mark.parametrize(
    ("bitrate", "levels"),
    [
        ("6.6k", [1351, 1356, 654, 439, 220, 125, 134, 182]),
        ("12.65k", [1272, 1155, 155, 29, 7, 99, 163, 259]),
        ("23.85k", [1248, 1155, 255, 50, 10, 94, 125, 311]),
    ],
)
def test_amr_wb_conceals_like_the_3gpp_decoder(channel, voice, bitrate, levels):
    """The levels are those of the TS 26.204 decoder on the same frames."""
    _, codec = packets_and_codec(channel, f"amr-wb:bitrate={bitrate},loss=0.1", voice)
    time = np.arange(30 * 320)
    packets = ((time % 107 - 53) * (40 + time // 64 % 23 * 5)).astype(np.int16).reshape(30, 320)
    decoded = codec.round_trip(packets, np.isin(np.arange(30), [10, 15, 16, 17, 19]))
    assert rms(decoded)[[10, 11, 15, 16, 17, 18, 19, 20]] == pytest.approx(levels, abs=2)


def test_opus_error_correction_recovers_a_lost_packet(channel, voice):
    errors = []
    for percent in (0, 30):
        packets, codec = packets_and_codec(
            channel, f"opus:bitrate=32k,fec_percent={percent}", voice
        )
        lost = np.arange(50) % 10 == 5
        whole = codec.round_trip(packets.copy(), np.zeros(50, bool)).astype(float)
        errors.append(rms(codec.round_trip(packets, lost) - whole)[lost].mean())
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("codec", WITH_DTX)
def test_dtx_replaces_background_with_comfort_noise(send, voice, codec):
    noise = np.random.default_rng(1).normal(0, 0.001, 32000).astype(np.float32)
    plain, dtx = (send(f"{codec}:dtx={on}", np.r_[voice, noise])[-16000:] for on in (0, 1))
    assert np.corrcoef(plain, noise[-16000:])[0, 1] > 0.3
    assert abs(np.corrcoef(dtx, noise[-16000:])[0, 1]) < 0.15
    assert 0.3 < rms(dtx) / rms(plain) < 3


@pytest.mark.parametrize(
    "spec", [*(f"{codec}:dtx=1,loss=0.4" for codec in WITH_DTX), "gsm:loss=0.4", "mp3", "aac"]
)
def test_results_do_not_depend_on_order_threads_or_pickling(channel, voice, spec):
    original = channel(spec)
    audio = np.r_[voice[:5000], voice[:8000] / 1000, voice[:3000]]
    clips = [Clip(ClipInfo(str(index)), np.roll(audio, 900 * index), 16000) for index in range(6)]
    expected = [original.apply(clip).audio for clip in clips]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(pickle.loads(pickle.dumps(original)).apply, clips[::-1]))
    assert np.array_equal([clip.audio for clip in results[::-1]], expected)
    assert np.array_equal(clips[0].audio, audio)
