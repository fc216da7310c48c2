"""The docs' commands and Python, run in each page's order on tiny stand-ins."""

import os
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import earmark
from earmark_core.clip import Clip, ClipInfo
from tests.docs.pages import PAGES, blocks, is_synopsis, shell_blocks
from tests.docs.stand_ins import HUB, StandIns, clip

# What matches is not run. Such commands are still parsed, in tests/earmark/test_docs.py.
NOT_RUN = {
    "a cluster": r"^(torchrun|srun|sbatch)|trainer/4xa100|earmark doctor",
    "a server": r"stream (serve|replay)|https://|s3://",
    "large released weights": r"earmark import (?!aasist )|--utmos|WordErrorRate",
    "another program": r"--mfa-model",
    "a study that takes minutes": r"earmark study (?!streaming/paper .*--channels)",
}
OWN_TEST = "extending.md"  # tests/examples runs this page, with its package
LEAST_SHARE = 0.7

# Options that are added to the commands that match, so that they take a moment.
SHORTER = {
    r"^fit": "--trainer.max_steps=1 --data.batch_size=2",
    r"--trainer.devices": "--trainer.devices=1",
    r"detector/(xlsr-)?aasist": "--model.detector.window=8000",
    r"tts/pretrain": "--trainer.val_check_interval=1",
    r"tts/adversarial": "--model.steps=1",
    r"tts/adversarial ": "--model.discriminators=Discriminators --model.discriminators.width=2"
    " --model.discriminators.periods=[2]",
    r"^audit (?!.*--quick)": "--sections=shortcuts",
    r"^stream calibrate": "--no-onset --target-error=0.6 --earliest=0.5",  # few clips, no speech
    r"^trace conditions": "--seeds=1",
    r"--speaker-count": "--speaker-count=2",
}


def skip_if_a_codec_is_missing(error):
    if "apt install" in error and os.environ.get("EARMARK_NO_SKIPS") != "1":
        pytest.skip(error)


def runs(text):
    return not any(re.search(pattern, text) for pattern in NOT_RUN.values())


def downloads(text):
    """The models that recipes and defaults name."""
    return [*HUB] * ("fit" in text) + ["msclap"] * ("coherence" in text)


def examples(page):
    return [[own for own in block if not is_synopsis(own)] for block in shell_blocks(page)]


def shell(page):
    return [[own[1:] for own in block if runs(" ".join(own))] for block in examples(page)]


def python(page):
    return [code for code in blocks(page, "python") if runs(code)]


def pages_with(code):
    chosen = [page for page in PAGES if page.name != OWN_TEST and any(code(page))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(scope="session")
def all_stand_ins(tmp_path_factory):
    return StandIns(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture
def stand_ins(all_stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return all_stand_ins


def test_most_commands_run():
    lines = [" ".join(own) for page in PAGES for block in examples(page) for own in block]
    assert sum(map(runs, lines)) >= LEAST_SHARE * len(lines) > 0


@pages_with(shell)
def test_the_commands_run(page, stand_ins, cli):
    for block in shell(page):
        outs = [own[own.index("--out") + 1] if "--out" in own else None for own in block]
        for out in filter(None, outs):  # each block may use a name anew
            shutil.rmtree(out, ignore_errors=True)
        for words, out in zip(block, outs, strict=True):
            line = " ".join(words)
            named = [word.rpartition("=")[2] for word in words if word != out]
            stand_ins.provide(named + downloads(words[0]), page)
            more = " ".join(own for pattern, own in SHORTER.items() if re.search(pattern, line))
            status, printed, errors = cli(*words, *shlex.split(more))
            if status:
                skip_if_a_codec_is_missing(errors)
            assert status == 0, f"earmark {line}\n{errors}"
            assert printed.strip(), f"earmark {line}"
            assert out is None or Path(out).exists(), f"earmark {line}"


def given(page, stand_ins):
    """The names that a page's Python leaves to the reader."""
    audio, rng = clip("given", 1, True), np.random.default_rng(0)
    if page.name == "metrics.md":
        return {
            "table": earmark.score(stand_ins["probe/model"], stand_ins["data/test"]),
            "threshold": 0.0,
            "errors": rng.integers(0, 50, (2, 3, 12)),
            "frames": np.full(12, 50),
            "speakers": np.arange(12) % 6,
            "other": SimpleNamespace(p_value=0.5),
        }
    return {
        "earmark": earmark,
        "clip": Clip(ClipInfo("given"), audio, 16_000),
        "chunks": np.split(audio, 4),
        **dict.fromkeys(("waveform", "prompt"), torch.from_numpy(audio)),
    }


@pages_with(python)
def test_the_python_runs(page, stand_ins):
    for code in python(page):
        quoted = re.findall(r'"([^"]+)"', code)
        made = re.findall(r'import_checkpoint\(.*"(.+)"\)', code)
        stand_ins.provide([name for name in quoted if name not in made] + downloads(code), page)
        try:
            exec(compile(code, page.name, "exec"), given(page, stand_ins))
        except earmark.EarmarkError as error:
            skip_if_a_codec_is_missing(str(error))
            raise
