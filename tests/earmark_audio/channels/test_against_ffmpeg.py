import io

import av
import numpy as np
import pytest

from earmark_audio.channels import decode_alaw, decode_ulaw, encode_alaw, encode_ulaw, offers
from earmark_audio.channels.amr import AmrWideband
from earmark_audio.channels.opus import Opus
from earmark_audio.decode import resample
from earmark_audio.pcm import from_pcm, to_pcm

LAWS = [("mulaw", encode_ulaw, decode_ulaw), ("alaw", encode_alaw, decode_alaw)]


def samples(data):
    return from_pcm(np.frombuffer(data, np.int16))


@pytest.mark.parametrize(
    ("spec", "rate", "encoding", "decoding", "delay", "least_snr"),
    [
        ("gsm", 8000, "-c:a libgsm -f gsm", "-f gsm", 0, np.inf),
        ("g722", 16000, "-f g722", "-f g722", 22, np.inf),
        ("g722:bitrate=48k", 16000, "-f g722", "-bits_per_codeword 6 -f g722", 22, np.inf),
        *(
            (
                f"speex-wb:quality={quality}",
                16000,
                f"-c:a libspeex -cbr_quality {quality} -compression_level 3 -f ogg",
                "-c:a libspeex",
                223,
                np.inf,
            )
            for quality in (0, 3, 10)
        ),
        # PyAV and the command hold different versions of these two encoders.
        ("mp3:bitrate=64k", 16000, "-c:a libmp3lame -b:a 64k -f mp3", "-f mp3", 1105, 15),
        ("aac:bitrate=64k", 16000, "-c:a aac -aac_coder fast -b:a 64k -f adts", "", 1024, 20),
    ],
)
def test_round_trip(send, ffmpeg, voice, spec, rate, encoding, decoding, delay, least_snr):
    pcm = to_pcm(resample(voice, 16000, rate))
    coded = ffmpeg(f"-f s16le -ar {rate} -i - {encoding}", pcm.tobytes())
    theirs = samples(ffmpeg(f"{decoding} -i - -ar {rate} -f s16le", coded))[delay:][: rate // 2]
    error = send(spec, from_pcm(pcm), rate)[: rate // 2] - theirs
    assert np.linalg.norm(error) <= np.linalg.norm(theirs) / 10 ** (least_snr / 20)


@pytest.mark.parametrize("bitrate", [6000, 12000, 64000])
def test_opus_packets(channel, ffmpeg, voice, bitrate):
    channel("opus")
    options = "-c:a libopus -application voip -vbr constrained -compression_level 9"
    coded = ffmpeg(
        f"-f s16le -ar 16000 -i - {options} -b:a {bitrate} -f ogg", to_pcm(voice).tobytes()
    )
    with av.open(io.BytesIO(coded)) as container:
        theirs = [bytes(packet) for packet in container.demux()]
    assert Opus(bitrate).encode(to_pcm(voice).reshape(50, -1)) == theirs[:50]


def test_amr_wb_frames_have_their_bitrate_and_suit_another_decoder(send, ffmpeg, voice):
    for offer in offers("amr-wb")[::4]:
        ours = send(offer.spec(), voice)[:15000]
        frames = AmrWideband(offer.bitrate).encode(to_pcm(voice).reshape(50, -1))
        assert {len(frame) for frame in frames} == {1 + -(-offer.bitrate // 400)}
        theirs = samples(ffmpeg("-i - -f s16le", b"#!AMR-WB\n" + b"".join(frames)))
        assert np.corrcoef(ours, theirs[95:15095])[0, 1] > 0.98


@pytest.mark.parametrize(("law", "encode", "decode"), LAWS)
def test_g711_bytes(ffmpeg, law, encode, decode):
    codes, pcm = bytes(range(256)), np.arange(-32768, 32768).astype(np.int16)
    assert np.array_equal(decode(codes), samples(ffmpeg(f"-f {law} -i - -f s16le", codes)))
    assert np.array_equal(decode(encode(decode(codes))), decode(codes))
    # FFmpeg rounds to the nearest level, so it differs from G.711 beside a segment's edge.
    ours, theirs = encode(from_pcm(pcm)), ffmpeg(f"-f s16le -i - -f {law}", pcm.tobytes())
    ranks = [np.searchsorted(np.unique(decode(codes)), decode(data)) for data in (ours, theirs)]
    assert np.abs(ranks[0] - ranks[1]).max() <= 1 and np.mean(ranks[0] == ranks[1]) > 0.97


def test_g711_silence_and_overload():
    audio = np.array([0, 5, -5], np.float32)
    assert encode_ulaw(audio) == b"\xff\x80\x00" and encode_alaw(audio) == b"\xd5\xaa\x2a"
