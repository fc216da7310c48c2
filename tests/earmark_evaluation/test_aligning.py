import os
import sys

import numpy as np
import polars as pl
import pytest
import soundfile

import earmark
from earmark_audio.alignment import sphinx
from earmark_audio.alignment.units import Alignment, Unit
from earmark_core.errors import EarmarkError
from earmark_data.alignments import SIDECAR, has_alignments, read_alignments
from earmark_evaluation import aligning
from earmark_evaluation.aligning import align_dataset
from earmark_models import transcriber

# Takes the arguments of `mfa align`, and makes one unit of each text that it does not "lose".
STAND_IN = """
import pathlib, sys, wave
from praatio.textgrid import IntervalTier, Textgrid
command, corpus, dictionary, model, out, *options = sys.argv[1:]
assert command == "align" and options[::2] == ["--temporary_directory", "--num_jobs"]
if model == "absent":
    sys.exit("no such model")
for path in pathlib.Path(corpus).glob("*/*.lab"):
    text, audio, grid = path.read_text(), wave.open(str(path.with_suffix(".wav"))), Textgrid()
    for name in ("words", "phones"):
        grid.addTier(IntervalTier(name, [(0.1, 0.4, text)], 0, audio.getnframes() / 16000))
    target = pathlib.Path(out, path.parent.name, path.stem + ".TextGrid")
    target.parent.mkdir(parents=True, exist_ok=True)
    if text != "lose":
        grid.save(str(target), "long_textgrid", True)
"""


@pytest.fixture
def make(tmp_path):
    """A dataset of noise, from `id,text,language` rows."""

    def make(*rows):
        noise = np.random.default_rng(0).uniform(-0.5, 0.5, (len(rows), 4000))
        for number, audio in enumerate(noise):
            soundfile.write(tmp_path / f"{number}.wav", audio, 8000)
        lines = [f"{number}.wav,real,{row}" for number, row in enumerate(rows)]
        (tmp_path / "t.csv").write_text("\n".join(["file,label,id,text,language", *lines]))
        return earmark.prepare("table", tmp_path / "t.csv", tmp_path / "data")[""]

    return make


@pytest.fixture
def mfa(tmp_path, monkeypatch):
    (tmp_path / "mfa").write_text(f"#!{sys.executable}{STAND_IN}")
    (tmp_path / "mfa").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def heard(monkeypatch):
    """Stands in for Whisper, and lists the language asked for each clip."""
    asked = []

    class Whisper:
        def __init__(self, name, device):
            pass

        def transcribe(self, clips, language):
            asked.extend([language] * len(clips))
            return [transcriber.Transcript("Oh.", language or "fr")] * len(clips)

    monkeypatch.setattr(transcriber, "Transcriber", Whisper)
    return asked


def stored(dataset, tier="words"):
    rows = pl.read_parquet(dataset.path / SIDECAR).drop_nulls(tier)
    return {row["id"]: [unit["label"] for unit in row[tier]] for row in rows.iter_rows(named=True)}


def test_only_missing_text_is_transcribed_and_other_languages_are_named(make, heard, caplog):
    dataset = make("a,2!,en-US", "b,,English", "c,,zh", "d,,", "e,?,")
    counts = align_dataset(dataset, "pocketsphinx")
    assert heard == ["en", None]
    assert stored(dataset) == {"a": ["two"], "b": ["oh"]}
    assert (counts.aligned, counts.transcribed) == (2, 2)
    assert counts.unaligned == {
        "c": "its language is zh, and the aligner's is en",
        "d": "its language sounds like fr, and the aligner's is en",
        "e": "the text has no words",
    }
    assert "1 not aligned (c)" in caplog.text


def test_a_stopped_run_goes_on_from_its_saved_parts(make, heard, monkeypatch):
    dataset, calls = make(*(f"c{n},,en" for n in range(6))), []

    def align(audio, text):
        calls.append(text)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return Alignment([Unit(0, 0.1)])

    monkeypatch.setattr(sphinx, "force_align", align)
    monkeypatch.setattr(aligning, "_CLIPS_PER_SAVE", 1)  # and four clips a part for pocketsphinx
    with pytest.raises(KeyboardInterrupt):
        align_dataset(dataset, "pocketsphinx")
    assert not has_alignments(dataset)
    assert align_dataset(dataset, "pocketsphinx").aligned == 6
    assert (len(heard), len(calls)) == (6, 5 + 2)
    assert not (dataset.path / "alignments.partial").exists()


def test_mfa_is_preferred_and_its_result_is_replaced_only_if_asked(make, mfa, cli):
    dataset = make("../a b,Take 2.,", "b,lose,", "c,three,")
    status, out, _ = cli("align", dataset.path)
    assert status == 0 and out.split()[-3:] == ["2", "1", "0"]
    assert stored(dataset) == {"../a b": ["take two"], "c": ["three"]}
    before = (dataset.path / SIDECAR).stat().st_mtime_ns
    assert earmark.align(dataset)[str(dataset.path)].unaligned == {"b": "MFA did not align it"}
    with pytest.raises(EarmarkError, match="--overwrite"):
        align_dataset(dataset, "pocketsphinx")
    with pytest.raises(EarmarkError, match="no such model"):
        align_dataset(dataset, mfa_model="absent", overwrite=True)
    assert (dataset.path / SIDECAR).stat().st_mtime_ns == before
    align_dataset(dataset, "pocketsphinx", overwrite=True, workers=2)
    assert stored(dataset)["c"] == ["three"] and "b" in stored(dataset)


def test_another_language_needs_its_own_model(make, mfa):
    dataset = make("a,你好 2,zh")
    with pytest.raises(EarmarkError, match="no clip could be aligned"):
        align_dataset(dataset)
    with pytest.raises(EarmarkError, match="needs --mfa-model"):
        align_dataset(dataset, language="zh")
    align_dataset(dataset, language="zh", mfa_model="mandarin_mfa")
    assert stored(dataset) == {"a": ["你好 2"]}


def test_published_textgrids(shared, tmp_path):
    audio = shared / "data/LibriSpeech/train-clean-100/4088/158077/4088-158077-0053.flac"
    (tmp_path / "t.csv").write_text(f"file,label,id\n{audio},real,{audio.stem}\n{audio},real,x")
    dataset = earmark.prepare("table", tmp_path / "t.csv", tmp_path / "data")[""]
    counts = align_dataset(dataset, textgrids=shared / "data/LibriSpeech-alignments")
    assert list(counts.unaligned) == ["x"]
    words = read_alignments(dataset, "words")[audio.stem]
    assert words[:2].tolist() == [[0.36, 0.69], [0.69, 1.05]]
