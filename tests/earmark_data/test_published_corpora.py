"""Each reader on a miniature of its corpus, as published and as unpacked by hand."""

import io
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from earmark_core.errors import EarmarkError
from earmark_data.corpora import reader_class
from earmark_data.prepare import write_datasets

REAL, FAKE = "bonafide", "spoof"
BOOK = "female/mary/book/wavs"
CELEB = "African/men/id01"
FMA_TRACKS = """,album,artist,artist,set,track,track
,title,bio,id,split,genre_top,license
track_id,,,,,,
2,A,"two
lines, and a comma",7,training,Folk,CC BY
1005,B,,8,test,,CC0
"""

# By format: the files (None for audio), then each clip's id, split, label, speaker, attack, text.
CORPORA = {
    "librispeech": (
        {
            "test-clean/12/34/12-34.trans.txt": "12-34-0007 IT WASN'T LATE\r\n\r\n",
            "test-clean/12/34/12-34-0007.flac": None,
        },
        [("12-34-0007", "test-clean", REAL, "12", None, "IT WASN'T LATE")],
    ),
    "ljspeech": (
        {"metadata.csv": 'LJ001-0001|"In 1455; so|"In words; so\n', "wavs/LJ001-0001.wav": None},
        [("LJ001-0001", None, REAL, "LJ", None, '"In words; so')],
    ),
    "vctk": (
        {
            **{f"wav48_silence_trimmed/s5/s5_001_mic{n}.flac": None for n in (1, 2)},
            "wav48_silence_trimmed/p315/p315_001_mic1.flac": None,
            "txt/s5/s5_001.txt": "Please call.\n",
            "txt/p362/p362_009.txt": "No audio.\n",
        },
        [
            ("p315_001", None, REAL, "p315", None, None),
            ("s5_001", None, REAL, "s5", None, "Please call."),
        ],
    ),
    "voxpopuli": (
        {
            "transcribed_data/en/asr_test.tsv": "id\traw_text\tnormalized_text\tspeaker_id\n"
            '2018-en_16:42_9\t"Yes\t"yes\tNone\n2019-en_1\t\t\t77\n',
            "transcribed_data/en/2018/2018-en_16:42_9.ogg": None,
            "transcribed_data/en/2019/2019-en_1.ogg": None,
        },
        [
            ("2018-en_16:42_9", "test", REAL, None, None, '"yes'),
            ("2019-en_1", "test", REAL, "77", None, None),
        ],
    ),
    "asvspoof2021-la": (
        {
            "keys/LA/CM/trial_metadata.txt": "S1 LA_E_1 gsm sin_tx A11 spoof notrim eval\n"
            "S2 LA_E_2 none loc_tx bonafide bonafide only_speech hidden_track\n",
            "keys/LA/ASV/trial_metadata.txt": "S1 LA_E_2 none loc_tx bonafide target notrim eval\n",
            "keys/DF/CM/trial_metadata.txt": "S1 DF_E_1 low_ogg vcc2018 A09 spoof notrim eval\n",
            **{f"ASVspoof2021_LA_eval/flac/LA_E_{n}.flac": None for n in (1, 2, 3)},
        },
        [("LA_E_1", "eval", FAKE, "S1", "A11", None), ("LA_E_2", "hidden", REAL, "S2", None, None)],
    ),
    "asvspoof2021-df": (
        {
            "keys/DF/CM/trial_metadata.txt": "S1 DF_E_1 low_ogg asvspoof A09 spoof notrim progress "
            "unknown - - - -\nS2 DF_E_2 nocodec vcc2018 - bonafide notrim eval bonafide - - - -\n",
            **{f"part0{n}/ASVspoof2021_DF_eval/flac/DF_E_{n}.flac": None for n in (1, 2)},
        },
        [
            ("DF_E_1", "progress", FAKE, "S1", "A09", None),
            ("DF_E_2", "eval", REAL, "S2", None, None),
        ],
    ),
    "asvspoof5": (
        {
            "ASVspoof5.train.metadata.txt": "T_7 T_05 F - A04 spoof\n",
            "protocols/ASVspoof5.dev.track_1.tsv": "D_7 D_05 F - - - AC2 A09 spoof -\n",
            "protocols/ASVspoof5.eval.track_1.tsv": "E_8 E_06 M C03 2 E_01 - bonafide bonafide -\n",
            "flac_T/T_05.flac": None,
            "flac_E_eval/E_06.flac": None,
        },
        [("T_05", "train", FAKE, "T_7", "A04", None), ("E_06", "eval", REAL, "E_8", None, None)],
    ),
    "in-the-wild": (
        {
            "meta.csv": "file,speaker,label\n0.wav,Ann Lee,bona-fide\n10.wav,Bo,spoof\n",
            **dict.fromkeys(["0.wav", "10.WAV"]),
        },
        [("0", None, REAL, "Ann Lee", None, None), ("10", None, FAKE, "Bo", None, None)],
    ),
    "mlaad": (
        {
            "fake/en/demo/meta.csv": "path|original_file|language|model_name|transcript\n"
            f'./fake/en/demo/a.wav|en_US/by_book/{BOOK}/a.wav|en|demo/tts|"Stray, quote\n',
            "fake/en/demo/a.wav": None,
            "other/meta.csv": "file,speaker,label\n",
            "en_US/by_book/female/mary/book/metadata.csv": "a|No. 1|Number one\n",
            **{f"en_US/by_book/{BOOK}/{name}.wav": None for name in "ab"},
        },
        [
            ("en/demo/a", None, FAKE, None, "demo/tts", '"Stray, quote'),
            (f"{BOOK}/a", None, REAL, "mary", None, "Number one"),
        ],
    ),
    "m-ailabs": (
        dict.fromkeys(["de_DE/by_book/mix/poe/wavs/a.wav", f"fr_FR/{BOOK}/a.wav"]),
        [
            ("mix/poe/wavs/a", None, REAL, None, None, None),
            (f"{BOOK}/a", None, REAL, "mary", None, None),
        ],
    ),
    "audeter": (
        {"celebrity/tts/xtts/bona-fide/v0/7.wav": None},
        [("celebrity/tts/xtts/bona-fide/7", None, FAKE, None, "xtts", None)],
    ),
    "deepspeak": (
        {
            "annotations-real.csv": "video-file,identity,script-type\n3-0.mp4,3,unscripted\n"
            "3-1.mp4,3,no-speech\n",
            "annotations-fake.csv": "video-file,engine,identity-target,audio-config\n"
            "a.mp4,latentsync,3.0,playht\nb.mp4,memo,4,real\nc.mp4,facefusion,4,\n",
            "annotations-split-def.csv": "identity,split\n3,train\n4,test\n",
            **dict.fromkeys(["real/3-0.mp4", "latentsync/a.mp4", "memo/b.mp4", "sound/c.wav"]),
        },
        [
            ("3-0", "train", REAL, "3", None, None),
            ("a", "train", FAKE, "3", "playht", None),
            ("b", "test", REAL, "4", None, None),
            ("c", "test", REAL, "4", None, None),
        ],
    ),
    "fakeavceleb": (
        {
            "meta_data.csv": "source,target1,target2,method,category,type,race,gender,path,\n"
            + "".join(
                f"id01,-,-,m,A,{kind},African,men,7.mp4,FakeAVCeleb/{kind}/{CELEB}\n"
                for kind in ("FakeVideo-RealAudio", "RealVideo-FakeAudio", "RealVideo-FakeAudio")
            ),
            f"FakeVideo-RealAudio/{CELEB}/7.mp4": None,
            f"RealVideo-FakeAudio/{CELEB}/7.mp4": None,
        },
        [
            (f"FakeVideo-RealAudio/{CELEB}/7", None, REAL, "id01", None, None),
            (f"RealVideo-FakeAudio/{CELEB}/7", None, FAKE, "id01", "rtvc", None),
        ],
    ),
    "musdb18": (
        {f"test/Al - Mr. B/{stem}.wav": None for stem in ("mixture", "vocals")},
        [("Al - Mr. B/mixture", "test", REAL, "Al", None, None)],
    ),
    "fakemusiccaps": (
        dict.fromkeys(
            [
                *(f"{folder}/-a1.wav" for folder in ("MusicCaps", "SunoCaps", "musicldm", "mine")),
                *("musicldm/._-a1.wav", "__MACOSX/musicldm/b.wav"),
            ]
        ),
        [
            ("MusicCaps/-a1", None, REAL, None, None, None),
            ("SunoCaps/-a1", None, FAKE, None, "SunoCaps", None),
            ("musicldm/-a1", None, FAKE, None, "musicldm", None),
        ],
    ),
    "sonics": (
        {
            "fake_songs.csv": "filename,source,label,target,duration,no_vocal,split,lyrics\n"
            'f1,suno,half fake,1,30.0,False,valid,"la\nla"\nf2,udio,full fake,1,29.9,False,test,\n'
            "f3,udio,full fake,1,90,True,test,\n",
            "real_songs.csv": "filename,artist,duration,no_vocal,split\n"
            "r1,Al,200,False,train\nr2,Bo,200,False,train\n",
            **dict.fromkeys(["fake_songs/f1.mp3", "fake_songs/f2.mp3", "real_songs/r1.wav"]),
        },
        [("f1", "valid", FAKE, None, "suno", None), ("r1", "train", REAL, "Al", None, None)],
    ),
    "fma": (
        {
            "fma_metadata/tracks.csv": FMA_TRACKS,
            **dict.fromkeys(["fma_small/000/000002.mp3", "fma_small/001/001005.mp3"]),
        },
        [("000002", "training", REAL, "7", None, None), ("001005", "test", REAL, "8", None, None)],
    ),
}


def wav(audio):
    buffer = io.BytesIO()
    soundfile.write(buffer, audio, 16000, format="WAV")
    return buffer.getvalue()


def noise(seed, samples=1600):
    return np.random.default_rng(seed).integers(-8000, 8000, samples).astype(np.int16)


def unpack(root, files):
    for seed, (name, text) in enumerate(files.items()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(wav(noise(seed)) if text is None else text.encode())
    return root


def entries(name, source):
    return list(reader_class(name)().entries(source))


def facts(entry):
    info = entry.info
    return info.id, entry.split, info.label, info.speaker, info.attack, info.text


@pytest.mark.parametrize("below", ["", "download/Corpus v1/Corpus"])
@pytest.mark.parametrize("name", CORPORA)
def test_a_miniature_under_any_top_folder(tmp_path, name, below):
    files, expected = CORPORA[name]
    unpack(tmp_path / "in" / below, files)
    found = entries(name, tmp_path / "in")
    assert list(map(facts, found)) == expected
    assert len({entry.path for entry in found if entry.path.is_file()}) == len(expected)


@pytest.mark.parametrize("name", CORPORA)
def test_a_miniature_is_packed_with_whole_clip_spans(tmp_path, name):
    files, expected = CORPORA[name]
    datasets = write_datasets(entries(name, unpack(tmp_path / "in", files)), tmp_path / "out")
    spans = {clip.info.id: clip.info.spans for data in datasets.values() for clip in data}
    assert spans == {row[0]: ((0, 0.1),) if row[2] == FAKE else () for row in expected}


@pytest.mark.parametrize("name", CORPORA)
def test_another_corpus_is_refused(tmp_path, name):
    with pytest.raises(EarmarkError, match="holds no"):
        entries(name, unpack(tmp_path, {"x/a.wav": None}))


@pytest.mark.parametrize(
    ("name", "inside"),
    [("librispeech", "test-clean/12"), ("audeter", "celebrity/tts"), ("musdb18", "test")],
)
def test_the_source_may_lie_inside_the_corpus(tmp_path, monkeypatch, name, inside):
    files, expected = CORPORA[name]
    monkeypatch.chdir(unpack(tmp_path, files) / inside)
    assert list(map(facts, entries(name, Path()))) == expected


def test_a_missing_file_is_not_taken_from_another_folder(tmp_path):
    unpack(tmp_path, CORPORA["fakeavceleb"][0])
    shutil.rmtree(tmp_path / "RealVideo-FakeAudio")
    assert [entry.path.is_file() for entry in entries("fakeavceleb", tmp_path)] == [True, False]


def test_two_copies_are_ambiguous(tmp_path):
    unpack(tmp_path, {**CORPORA["in-the-wild"][0], "denoised/0.wav": None})
    with pytest.raises(EarmarkError, match=r"more than one 0\.wav"):
        entries("in-the-wild", tmp_path)


def test_deepspeak_needs_to_know_whose_audio_is_fake(tmp_path):
    files, header = CORPORA["deepspeak"][0], "video-file,engine,identity-target"
    old = f"{header},recording-target-ai-generated\na.mp4,x,3,True\nb.mp4,x,3,False\nc.mp4,x,3,\n"
    found = entries("deepspeak", unpack(tmp_path, {**files, "annotations-fake.csv": old}))
    assert [entry.info.label for entry in found] == [REAL, FAKE, REAL, REAL]
    (tmp_path / "annotations-fake.csv").write_text(f"{header}\na.mp4,x,3\n")
    with pytest.raises(EarmarkError, match="no audio-config"):
        entries("deepspeak", tmp_path)


@pytest.fixture
def shard(tmp_path):
    path = tmp_path / "in/audiobook/tts/bark/dev/v0.tar"
    path.parent.mkdir(parents=True)
    names = ("../../../../../../up.wav", f"{tmp_path}/absolute.wav", "plain.wav", "plain.json")
    with tarfile.open(path, "w") as archive:
        link = tarfile.TarInfo("link.wav")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.wav")
        archive.addfile(link)
        for seed, name in enumerate(names):
            member = tarfile.TarInfo(name)
            member.size = len(data := wav(noise(seed)))
            archive.addfile(member, io.BytesIO(data))
    return path


def test_tar_members_are_read_in_place_whatever_their_names(tmp_path, shard):
    unpack(shard.parent, {"plain.wav": None})
    (dataset,) = write_datasets(entries("audeter", tmp_path / "in"), tmp_path / "out").values()
    assert [clip.info.id.rpartition("/")[2] for clip in dataset] == ["up", "absolute", "plain"]
    for seed, clip in enumerate(dataset):
        assert np.array_equal(clip.audio * 32768, noise(seed))
    assert list(tmp_path.rglob("*.wav")) == [shard.with_name("plain.wav")]


def test_a_truncated_tar_is_never_a_shorter_corpus(tmp_path, shard):
    with tarfile.open(shard) as archive:
        last = archive.getmembers()[-1]
    data = shard.read_bytes()
    for end in (0, last.offset, last.offset + 100, last.offset_data + 100):
        shard.write_bytes(data[:end])
        with pytest.raises(EarmarkError, match=r"v0\.tar is truncated"):
            entries("audeter", tmp_path / "in")


@pytest.mark.parametrize("packed", [True, False])
def test_musdb_stems(tmp_path, packed):
    names = ("mixture", "drums", "bass", "other", "vocals")
    stems = {name: noise(seed, 4096) for seed, name in enumerate(names)}
    (tmp_path / "in/train/Al - B").mkdir(parents=True)
    if packed:
        with av.open(tmp_path / "in/train/Al - B.stem.mp4", "w") as output:
            streams = [output.add_stream("alac", rate=16000, layout="mono") for _ in stems]
            for stream in streams:
                stream.codec_context.format = "s16p"
            for stream, audio in zip(streams, stems.values(), strict=True):
                frame = av.AudioFrame.from_ndarray(audio[None], "s16p", "mono")
                frame.sample_rate, frame.pts = 16000, 0
                output.mux([*stream.encode(frame), *stream.encode(None)])
    else:
        for name, audio in stems.items():
            (tmp_path / f"in/train/Al - B/{name}.wav").write_bytes(wav(audio))
    stems["instrumental"] = stems["mixture"] - stems["vocals"]
    dataset = write_datasets(entries("musdb18-stems", tmp_path / "in"), tmp_path / "out")["train"]
    found = {clip.info.extra["stem"]: (clip.audio * 32768).tolist() for clip in dataset}
    assert found == {name: audio.tolist() for name, audio in stems.items()}
    assert {clip.info.extra["song"] for clip in dataset} == {"Al - B"}


@pytest.mark.parametrize("names", [("a", "b.1"), ("a.wav", "b.1.flac"), ("x/a", "y\\b.1")])
def test_a_table_may_leave_out_folders_and_suffixes(tmp_path, names):
    table = "file,label\n" + "".join(f"{name},real\n" for name in names)
    unpack(tmp_path, {"t.csv": table, "audio/x/a.WAV": None, "audio/y/b.1.flac": None})
    found = [(entry.info.id, entry.path.name) for entry in entries("table", tmp_path / "t.csv")]
    assert found == [("a", "a.WAV"), ("b.1", "b.1.flac")]


def test_one_missing_file_of_a_table_is_not_looked_for_elsewhere(tmp_path):
    table = "file,label\n\N{LATIN SMALL LETTER E WITH ACUTE}.wav,real\nb.wav,real\n"
    unpack(tmp_path, {"t.csv": table, "e\N{COMBINING ACUTE ACCENT}.wav": None, "old/b.wav": None})
    assert [entry.path.is_file() for entry in entries("table", tmp_path / "t.csv")] == [True, False]


def test_the_real_samples(shared, tmp_path):
    found = entries("librispeech", shared / "data/LibriSpeech")
    assert Counter(entry.split for entry in found) == {"test-clean": 240, "train-clean-100": 32}
    assert len({entry.info.speaker for entry in found if entry.split == "test-clean"}) == 40
    found += entries("ljspeech", shared / "data/LJSpeech-1.1")
    assert found[-1].info.text == "has never been surpassed."
    assert all(entry.info.text and entry.path.is_file() for entry in found)

    shutil.copy(shared / "data/scores/in-the-wild/meta.csv", tmp_path)
    found = entries("in-the-wild", tmp_path)
    assert Counter(entry.info.label for entry in found) == {REAL: 19963, FAKE: 11816}


@pytest.mark.parametrize(
    "saved",
    [
        FMA_TRACKS.replace(",", ";"),
        FMA_TRACKS.replace(",", "\t").replace("\n", "\r\n"),
        FMA_TRACKS.replace("set", " Set ").replace("test,,", ' Test ,"",'),
        'Tracks, the 7" ones\n\n' + FMA_TRACKS,
    ],
)
def test_fma_tracks_as_a_spreadsheet_saves_them(tmp_path, saved):
    files, expected = CORPORA["fma"]
    found = entries("fma", unpack(tmp_path, {**files, "fma_metadata/tracks.csv": saved}))
    assert list(map(facts, found)) == expected
    assert [entry.info.extra["genre"] for entry in found] == ["Folk", None]


def test_an_fma_track_in_two_splits_is_refused(tmp_path):
    twice = {"fma_metadata/tracks.csv": FMA_TRACKS + "2,A,,7,test,Folk,CC BY\n"}
    with pytest.raises(EarmarkError, match="more than one row for the track 2"):
        entries("fma", unpack(tmp_path, CORPORA["fma"][0] | twice))


def test_a_key_file_may_have_a_column_called_name(tmp_path):
    unpack(tmp_path, {"meta.csv": "file,name,label\n0.wav,Ann,spoof\n", "0.wav": None})
    assert entries("in-the-wild", tmp_path)[0].info.extra == {"name": "Ann"}
