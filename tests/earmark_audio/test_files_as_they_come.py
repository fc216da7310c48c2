import http.server
import io
import itertools
import threading

import av
import numpy as np
import pytest
import soundfile

from earmark_audio import decode
from earmark_audio.decode import UnreadableAudioError, open_audio, read_audio

LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}


def tone(rate, seconds=1.0, channels=1):
    wave = 0.3 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)
    return np.tile(wave.astype("f4")[:, None], channels)


def saved(audio, kind="WAV", subtype=None, rate=16000, **options):
    buffer = io.BytesIO()
    soundfile.write(buffer, audio, rate, subtype, format=kind, **options)
    return buffer.getvalue()


def muxed(folder, name, codec, audio, rate=48000, video=None, **options):
    layout = LAYOUTS[audio.shape[1]]
    with av.open(folder / name, "w", options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout)
        stream.codec_context.bit_rate = 64000 * audio.shape[1]
        if video:
            picture = output.add_stream(video, rate=25, width=32, height=32)
            still = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"), "rgb24")
            output.mux([*picture.encode(still), *picture.encode(None)])
        frame = av.AudioFrame.from_ndarray(audio.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return folder / name


def assert_is_the_tone(source, seconds=1.0, level=0.3):
    audio, _ = read_audio(source, 16000)
    assert len(audio) / 16000 == pytest.approx(seconds, abs=0.15)
    spectrum = np.abs(np.fft.rfft(audio[2400:4000])) / 800
    assert spectrum.argmax() * 10 == 440
    assert spectrum.max() == pytest.approx(level, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *(("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *(("FLAC", s) for s in ("PCM_S8", "PCM_16", "PCM_24")),
        ("WAVEX", "PCM_24"),
    ],
)
def test_every_rate_channel_count_and_depth(kind, subtype):
    rates = itertools.cycle((8000, 11025, 22050, 44100, 48000, 96000, 192000))
    for channels, rate in zip(range(1, 9), rates, strict=False):
        assert_is_the_tone(saved(tone(rate, 0.3, channels), kind, subtype, rate), 0.3)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels", "video"),
    [
        ("声.MP3", "libmp3lame", 8000, 1, None),
        ("é.Mp3", "libmp3lame", 44100, 2, None),
        ("ж.OPUS", "libopus", 48000, 2, None),
        ("a.ogg", "libopus", 16000, 1, None),
        ("a.M4A", "aac", 96000, 8, None),
        ("a.m4a", "alac", 192000, 2, None),
        ("a.MP4", "aac", 44100, 2, "mpeg4"),
        ("a.WebM", "libopus", 48000, 1, "libvpx"),
    ],
)
def test_containers_under_any_name(tmp_path, name, codec, rate, channels, video):
    assert_is_the_tone(muxed(tmp_path, name, codec, tone(rate, 1, channels), rate, video))


def assert_every_cut_is_refused(data, name):
    assert len(read_audio(data, 16000, name)[0]) / 16000 == pytest.approx(2, abs=0.15)
    for share in (0.01, 0.13, 0.31, 0.5, 0.77, 0.88):
        with pytest.raises(UnreadableAudioError, match=f"^{name}: "):
            read_audio(data[: int(len(data) * share)], name=name)


def hiss(rate=48000):
    return np.random.default_rng(0).uniform(-0.3, 0.3, (2 * rate, 1)).astype("f4")


@pytest.mark.parametrize("kind", ["WAV", "RF64", "W64", "AU", "CAF", "NIST", "OGG", "MP3", "RIFX"])
def test_truncated_files_from_libsndfile(kind):
    options = {"kind": "WAV", "endian": "BIG"} if kind == "RIFX" else {"kind": kind}
    assert_every_cut_is_refused(saved(hiss(16000), **options), "cut")


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.opus", "libopus", {}),
        ("a.oga", "flac", {}),
        ("a.wv", "wavpack", {}),
        ("a.wma", "wmav2", {}),
        ("a.flv", "aac", {}),
        ("a.webm", "libopus", {"live": "1"}),
        ("a.mkv", "aac", {"video": "mpeg4"}),
        ("a.mp4", "aac", {"video": "mpeg4", "movflags": "faststart"}),
        ("a.m4a", "aac", {"movflags": "empty_moov", "frag_duration": "500000"}),
    ],
)
def test_truncated_files_from_ffmpeg(tmp_path, name, codec, options):
    assert_every_cut_is_refused(muxed(tmp_path, name, codec, hiss(), **options).read_bytes(), name)


def test_amr():
    rng = np.random.default_rng(0)
    data = b"#!AMR\n" + b"".join(b"\x3c" + rng.bytes(31) for _ in range(100))  # 20 ms a frame
    audio, rate = read_audio(data, name="a.AMR")
    assert (len(audio), rate) == (16000, 8000)
    with pytest.raises(UnreadableAudioError):
        read_audio(data[:1000], name="a.AMR")


def test_ogg_pages():
    data = saved(hiss(16000), "OGG")
    whole_pages = data[: data.rindex(b"OggS")]
    with pytest.raises(UnreadableAudioError, match="breaks off"):
        read_audio(whole_pages)
    with pytest.raises(UnreadableAudioError, match="checksum"):
        read_audio(data[:6000] + bytes(20) + data[6020:])
    assert len(read_audio(data + b"TAG" + bytes(125))[0]) == len(read_audio(data)[0])
    assert 0 < len(read_audio(whole_pages, stored=True)[0]) < 32000


def test_opus_needs_no_last_page(tmp_path):
    data = muxed(tmp_path, "a.opus", "libopus", hiss(), page_duration="500000").read_bytes()
    assert len(read_audio(data[: data.rindex(b"OggS")])[0]) >= 70000


@pytest.mark.parametrize("size", [0x7FFF0024, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_wav_written_to_a_pipe_states_no_size(size):
    data, field = saved(tone(16000)), size.to_bytes(4, "little")
    assert_is_the_tone(data[:4] + field + data[8:40] + field + data[44:])


def test_tags_need_not_be_utf8(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16000, 1) as file:
        file.title = "cafXX"
        file.write(tone(16000))
    assert_is_the_tone((tmp_path / "a.wav").read_bytes().replace(b"XX", b"\xe9\xe9", 1))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "m4a", "aac", "amr", "webm"])
def test_other_data_under_an_audio_suffix(suffix):
    for data in (np.random.default_rng(0).bytes(30000), bytes(30000), b"<html>\n" * 999):
        with pytest.raises(UnreadableAudioError):
            read_audio(data, name=f"a.{suffix}")


@pytest.mark.parametrize("value", [1e300, 1e30, -1e12])
def test_samples_that_would_overflow_a_model(value):
    with pytest.raises(UnreadableAudioError, match="holds a sample of"):
        read_audio(saved(np.array([0.1, value] * 50), subtype="DOUBLE"))


@pytest.mark.parametrize("rate", [1, 999, 2_000_000])
def test_a_rate_that_no_audio_has(rate):
    with pytest.raises(UnreadableAudioError, match=f"rate of {rate} Hz"):
        read_audio(saved(np.zeros(100), rate=rate), 16000)


def test_a_file_past_the_limit_is_refused_on_opening(tmp_path):
    size, header = 25 * 3600 * 1000, saved(np.zeros(0), "AU", "ULAW", 1000)
    with (tmp_path / "long.au").open("wb") as file:
        file.write(header[:8] + size.to_bytes(4) + header[12:])
        file.truncate(len(header) + size)
    with pytest.raises(UnreadableAudioError, match="24 hours"), open_audio(tmp_path / "long.au"):
        pass


def test_the_limit_holds_where_no_duration_is_stated(monkeypatch):
    data = bytearray(saved(np.zeros(16000 * 40), "FLAC"))
    data[22:26] = bytes(4)  # the number of samples
    assert len(read_audio(bytes(data))[0]) == 16000 * 40
    monkeypatch.setattr(decode, "MAX_HOURS", 10 / 3600)
    with pytest.raises(UnreadableAudioError, match="limit"):
        read_audio(bytes(data))


def test_a_playlist_reaches_no_address(tmp_path):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        other = muxed(tmp_path, "other.mp3", "libmp3lame", tone(48000))
        for place in (f"http://127.0.0.1:{server.server_port}/a.mp3", other.as_uri(), other):
            texts = (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{place}\n#EXT-X-ENDLIST\n",
                f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{place}\n",
                f"ffconcat version 1.0\nfile {place}\n",
                '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><Period>'
                '<AdaptationSet contentType="audio"><Representation id="1">'
                f"<BaseURL>{place}</BaseURL></Representation></AdaptationSet></Period></MPD>",
            )
            for text, name in itertools.product(texts, ("a.wav", "a.m3u8", "a.mpd")):
                with pytest.raises(UnreadableAudioError):
                    read_audio(text.encode(), name=str(tmp_path / name))
        server.shutdown()
    assert requests == []
