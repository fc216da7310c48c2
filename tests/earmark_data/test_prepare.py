import json
import os
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile
import webdataset

from earmark_audio.decode import UnreadableAudioError, open_audio, read_audio
from earmark_core.clip import ClipInfo
from earmark_core.errors import BadFilesError, EarmarkError
from earmark_core.labels import Label
from earmark_core.spans import Edit, Span
from earmark_data import prepare
from earmark_data.corpora.reader import Entry
from earmark_data.dataset import Dataset
from earmark_data.prepare import write_datasets

RICH = ClipInfo(
    "v1.2.take",
    Label.SPOOF,
    (Span(0.01, 0.05),),
    (Edit(0.01, 0.004, "cut"),),
    "Zoë",
    extra={"a": "b"},
)


@pytest.fixture
def corpus(write_noise):
    """Three shards' worth."""
    return [Entry(write_noise(f"in/{n}.wav", 160 + n), ClipInfo(str(n))) for n in range(130)]


def test_audio_and_metadata_come_back_exactly(tmp_path, write_noise):
    path = write_noise("a.flac", 4410, 44100)
    dataset = write_datasets([Entry(path, RICH, "dev")], tmp_path / "out")["dev"]
    clip = dataset.clip(0)
    assert (clip.info, clip.sample_rate) == (RICH, 44100)
    assert np.array_equal(clip.audio, soundfile.read(path)[0])
    assert len(dataset.clip(0, 16000).audio) == 1600
    with pytest.raises(EarmarkError, match="choose a split"):
        Dataset(tmp_path / "out")


def test_plain_webdataset_reads_the_shards(tmp_path, corpus):
    corpus[1] = replace(corpus[1], info=replace(RICH, spans=None))
    write_datasets(corpus, tmp_path / "out")
    shards = sorted(map(str, (tmp_path / "out").glob("*.tar")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False))
    assert [json.loads(sample["json"])["id"] for sample in samples] == [e.info.id for e in corpus]
    assert [sample["wav"] for sample in samples] == [e.path.read_bytes() for e in corpus]


def test_workers_change_nothing(tmp_path, corpus):
    one, two = (write_datasets(corpus, tmp_path / str(n), workers=n)[""] for n in (1, 2))
    assert one.index.equals(two.index)


def test_only_the_sound_of_a_video_is_kept(tmp_path):
    path = tmp_path / "a.mp4"
    with av.open(path, "w") as output:
        video = output.add_stream("mpeg4", rate=25, width=32, height=32)
        sound = output.add_stream("aac", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.full((1, 8000), 0.1, "f4"), "fltp", "mono")
        frame.sample_rate = 16000
        picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"))
        output.mux([*video.encode(picture), *video.encode(), *sound.encode(frame), *sound.encode()])
    dataset = write_datasets([Entry(path, ClipInfo("a"))], tmp_path / "out")[""]
    assert dataset.index["suffix"][0] == "wav"
    assert np.array_equal(dataset.clip(0).audio, read_audio(path)[0])


def test_bad_files_are_all_named_and_finished_shards_are_reused(tmp_path, corpus, write_noise):
    corpus[70].path.write_bytes(b"")
    corpus[71].path.unlink()
    with pytest.raises(BadFilesError, match=r"(?s)70\.wav: the file is empty.*71\.wav: No such"):
        write_datasets(corpus, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    untouched = (tmp_path / "out.partial/shard-000000.tar").stat().st_ino
    write_noise("in/70.wav", 999)
    write_noise("in/129.wav", 888)
    dataset = write_datasets(corpus, tmp_path / "out", skip_bad=True)[""]
    assert dataset.skipped["id"].to_list() == ["71"]
    assert [len(dataset.clip(position).audio) for position in (70, 71, 128)] == [999, 232, 888]
    assert (tmp_path / "out/shard-000000.tar").stat().st_ino == untouched
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".tar", ".parquet"}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), UnreadableAudioError("99", "I/O error")])
def test_a_run_goes_on_after_a_passing_fault(tmp_path, corpus, monkeypatch, fault):
    def flaky(source, name):
        if name.endswith("/99.wav"):
            raise fault
        return open_audio(source, name)

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, BadFilesError)):
        patch.setattr(prepare, "open_audio", flaky)
        write_datasets(corpus, tmp_path / "out", workers=1)
    resumed, unbroken = (write_datasets(corpus, tmp_path / name)[""] for name in ("out", "other"))
    assert resumed.index.equals(unbroken.index)


def test_spans_in_the_wrong_unit_are_refused(tmp_path, write_noise):
    entry = Entry(write_noise("a.wav"), ClipInfo("a", Label.SPOOF, (Span(0, 80),)))
    with pytest.raises(BadFilesError, match=r"lasts 0\.10 s"):
        write_datasets([entry], tmp_path / "out", skip_bad=True)


@pytest.mark.parametrize(
    ("splits", "cause"),
    [
        (["../up"], "cannot name a folder"),
        (["a", None], "no split"),
        (["a", "a"], "more than once"),
    ],
)
def test_bad_plans_are_refused(tmp_path, splits, cause):
    with pytest.raises(EarmarkError, match=cause):
        write_datasets([Entry(tmp_path / "a", RICH, split) for split in splits], tmp_path / "out")


@pytest.mark.parametrize("folder", ["out", "out.partial"])
def test_a_users_folder_is_left_alone(tmp_path, write_noise, folder):
    path = write_noise(f"{folder}/a.wav")
    with pytest.raises(EarmarkError, match="not empty"):
        write_datasets([Entry(path, RICH)], tmp_path / "out")
    assert path.exists()


def test_the_working_folder_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EarmarkError, match="working folder"):
        write_datasets([Entry(tmp_path / "a", RICH)], tmp_path)


def test_a_damaged_shard_is_named(tmp_path, write_noise):
    dataset = write_datasets([Entry(write_noise("a.wav"), RICH)], tmp_path / "out")[""]
    os.truncate(tmp_path / "out/shard-000000.tar", 1000)
    with pytest.raises(EarmarkError, match=r"shard-000000\.tar: .*truncated"):
        dataset.clip(0)
