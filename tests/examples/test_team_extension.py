"""The walk-through of docs/extending.md, run as it is written there."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

from earmark_data.dataset import Dataset
from earmark_models.bundle import Bundle
from tests.factories import RATE, faked, noise

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/team_extension"
PAGE = (ROOT / "docs/extending.md").read_text()


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.chdir(tmp_path)
    for place, (split, size) in enumerate({"train": 24, "dev": 20, "test": 8}.items()):
        Path("calls", split).mkdir(parents=True)
        for number in range(size):
            audio, fake = noise(2.1, 100 * place + number), number % 2
            name = f"{split}{number % 3}_{number}_{'tts' if fake else 'live'}.wav"
            soundfile.write(Path("calls", split, name), faked(audio) if fake else audio, RATE)
    soundfile.write("call.wav", faked(noise(2.5, 999)), RATE)


def test_the_page_shows_the_packages_own_code():
    source = "".join(path.read_text() for path in EXAMPLE.glob("team/*.py"))
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert blocks
    assert [block for block in blocks if block not in source] == []


def test_the_parts_train_reload_stream_and_are_audited(calls, cli):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", " ")
    printed = {}
    for program, *words in map(shlex.split, script.splitlines()):
        if program == "earmark":
            short = ["--trainer.max_epochs=4", "--data.batch_size=4", "--model.lr=0.01"]
            short = short if words[0] == "fit" else []
            short += ["--no-onset"] if words[:2] == ["stream", "calibrate"] else []  # no speech
            status, printed[words[0]], errors = cli(*words, *short)
            assert status == 0, errors

    listed = Dataset("data/test").index.filter(id="test1_7_tts")
    assert listed.select("label", "speaker").rows() == [("spoof", "test1")]
    assert Bundle("spectral/model").detector.layers[0].out_features == 32
    assert Bundle("probe/model").detector.encoder.width == 16
    scores = pl.read_parquet("coarse.parquet")
    assert scores["channel"].unique().to_list() == ["team.codecs.Coarse:bits=10"]
    assert scores["verdict"].to_list() == scores["label"].to_list()
    assert "spoof" in printed["stream"]
    conditions = json.loads(Path("audit/results.json").read_text())["conditions"]
    for name in ("clean", "team.codecs.Coarse:bits=10"):
        assert [one["eer"]["value"] for one in conditions[name]["detectors"].values()] == [0, 0]


def test_a_channel_gives_the_codecs_samples(calls, cli):
    assert cli("channel", "team.codecs.Coarse:bits=6", "call.wav", "coarse.wav")[0] == 0
    sent, received = (soundfile.read(name, dtype="int16")[0] for name in ("call.wav", "coarse.wav"))
    np.testing.assert_array_equal(received, sent // 1024 * 1024)
