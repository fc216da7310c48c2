import errno
import json
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch

from earmark import EarmarkError
from earmark_core.files import work_folder
from earmark_evaluation import fitting
from earmark_models.bundle import Bundle
from earmark_training.checkpoints import WholeCheckpoints
from tests.earmark_training import jobs
from tests.earmark_training.jobs import PROBE, WHISTLE, callback, fit, state
from tests.factories import WhistleDetector

RANDOM = {**WHISTLE, "model.detector.dropout": 0.5, "model.detector.window": 16_000}
STEPS = {"trainer.max_epochs": None, "trainer.max_steps": 7}
STOP_EARLY = {
    "class_path": "lightning.pytorch.callbacks.EarlyStopping",
    "init_args": {"monitor": "dev/loss", "min_delta": 100, "patience": 1},
}
SCHEDULES = {
    "rare validation": {**STEPS, "trainer.check_val_every_n_epoch": 10},
    "validation by steps": {
        **STEPS,
        "trainer.check_val_every_n_epoch": None,
        "trainer.val_check_interval": 3,
    },
    "accumulation": {"trainer.accumulate_grad_batches": 2, "checkpoint_every": 3},
    "early stop": {
        "trainer.max_epochs": 9,
        "trainer.callbacks": [STOP_EARLY],
        "checkpoint_every": 9,
    },
}


@contextmanager
def largest_file(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def counters(run):
    """From which the run would resume if it were stopped again."""
    loop = torch.load(run / "last.ckpt")["loops"]["fit_loop"]
    return loop["epoch_progress"], loop["epoch_loop.batch_progress"]


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_checkpoint_leads_to_the_unbroken_run(toy, tmp_path, monkeypatch, name):
    """An epoch has four steps."""
    options, save, copies = {**RANDOM, "checkpoint_every": 1}, WholeCheckpoints.save_checkpoint, []
    options |= SCHEDULES[name]
    options["trainer.callbacks"] = [
        *options.get("trainer.callbacks", []),
        *callback("Witness")["trainer.callbacks"],
    ]

    def save_and_copy(*given, **named):
        save(*given, **named)
        copies.append(shutil.copytree(tmp_path / "whole", tmp_path / f"copy{len(copies)}"))
        shutil.copy(tmp_path / "whole.seen", f"{copies[-1]}.seen")

    with monkeypatch.context() as patch:
        patch.setattr(WholeCheckpoints, "save_checkpoint", save_and_copy)
        whole = fit(toy, tmp_path / "whole", options)
    assert len(copies) >= 2
    for copy in copies[1:4]:
        resumed = fit(toy, copy, options)
        assert copy.with_suffix(".seen").read_text() == (tmp_path / "whole.seen").read_text()
        assert resumed.manifest == whole.manifest
        assert resumed.provenance["chosen"] == whole.provenance["chosen"]
        torch.testing.assert_close(state(copy), state(tmp_path / "whole"), rtol=0, atol=0)
        assert counters(copy) == counters(tmp_path / "whole")


def test_sigterm_saves_and_is_no_success(toy, tmp_path, monkeypatch):
    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setenv("TROUBLE", "3 SIGTERM")
    with pytest.raises(SystemExit, match="143"):
        fit(toy, tmp_path, WHISTLE | callback("Trouble"))
    assert torch.load(tmp_path / "last.ckpt")["global_step"] == 3
    assert signal.getsignal(signal.SIGTERM) == before


def test_ctrl_c_interrupts_and_still_works_afterwards(toy, tmp_path, monkeypatch):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may ignore it
    monkeypatch.setenv("TROUBLE", "3 SIGINT")
    with pytest.raises(KeyboardInterrupt):
        fit(toy, tmp_path, WHISTLE | callback("Trouble"))
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who sent a signal")
@pytest.mark.parametrize(
    ("trouble", "status", "saved"), [("scheduler", 143, 6), ("SIGKILL", -signal.SIGKILL, 4)]
)
def test_loader_workers_end_with_the_run_and_no_sooner(toy, tmp_path, trouble, status, saved):
    """The pipes close only once every worker has ended. An epoch has four steps."""
    options = WHISTLE | callback("Trouble") | {"data.num_workers": 2}
    done = subprocess.run(
        [jobs.EARMARK, "fit", *jobs.arguments(toy, tmp_path, options)],
        env=jobs.environment(TROUBLE=f"6 {trouble}"),
        capture_output=True,
        text=True,
        timeout=200,
        start_new_session=True,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert torch.load(tmp_path / "last.ckpt")["global_step"] == saved


def test_a_full_disk_is_named_and_leaves_nothing_half_written(toy, tmp_path):
    options = {**PROBE, "model.head.channels": 64}
    whole = fit(toy, tmp_path / "whole", options)
    with largest_file(50_000), pytest.raises(OSError, match=r"too large.*last\.ckpt"):
        fit(toy, tmp_path / "run", options)
    shutil.copy(tmp_path / "whole/last.ckpt", tmp_path / "run")
    with largest_file(50_000), pytest.raises(OSError, match=r"too large.*draft"):
        fit(toy, tmp_path / "run", options)
    left = {path.name for path in (tmp_path / "run").iterdir()} - {".lock"}
    assert left == {"config.yaml", "run.json", "logs", "last.ckpt"}
    assert fit(toy, tmp_path / "run", options).manifest == whole.manifest


def test_a_model_appears_only_once_it_is_calibrated(toy, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(fitting, "calibrate_bundle", full)
        fit(toy, tmp_path, WHISTLE)
    assert not (tmp_path / "model").exists()
    assert fit(toy, tmp_path, WHISTLE).calibration_names() == ["dev"]
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["version_0"]


def test_two_live_runs_cannot_share_a_folder(toy, tmp_path):
    with work_folder(tmp_path, "run.json"), pytest.raises(EarmarkError, match="another run"):
        fit(toy, tmp_path, WHISTLE)


def test_a_folder_of_the_user_is_left_alone(toy, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(EarmarkError, match="not the record of a run"):
        fit(toy, tmp_path, WHISTLE)
    assert json.loads((tmp_path / "run.json").read_text()) == {"mine": 1}


def test_a_run_notices_that_its_bundle_has_changed(toy, tmp_path):
    base = Bundle.create(tmp_path / "base", WhistleDetector())
    options = {"config": "adaptation/plain", "model.bundle": base, "trainer.max_steps": 1}
    fit(toy, tmp_path / "run", options)
    shutil.rmtree(base.path)
    Bundle.create(base.path, WhistleDetector(dropout=0.1))
    with pytest.raises(EarmarkError, match=r"differs in the bundle at model\.init_args\.bundle"):
        fit(toy, tmp_path / "run", options)
