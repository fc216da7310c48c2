import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from lightning import Callback

import earmark
from earmark import EarmarkError
from earmark_core.shipped import shipped_names
from earmark_data.datamodules import InputSpec, WaveformDataModule
from earmark_metrics.eer import Trials
from earmark_models.bundle import Bundle
from earmark_training.config import build_parser, parse
from earmark_training.metrics import EqualErrorRate
from earmark_training.run_folder import RunFolder
from tests.factories import PROBE_OPTIONS, Spectra, write_corpus

WHISTLE_OPTIONS = {
    "model.detector": "tests.factories.WhistleDetector",
    "model.lr": 0.05,
    "data.batch_size": 4,
    "trainer.max_epochs": 3,
    "trainer.enable_progress_bar": False,
}


def fit(toy, out, config="probe/frame", **changes):
    options = PROBE_OPTIONS if config == "probe/frame" else WHISTLE_OPTIONS
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return earmark.fit(config, toy["train"], toy["dev"], out, {**options, **changes})


def last_weights(run):
    return torch.load(run / "last.ckpt", weights_only=True)["state_dict"]


class Crash(Callback):
    armed = False

    def on_train_batch_end(self, trainer, *_):
        if Crash.armed and trainer.global_step == 7:
            raise RuntimeError("power cut")


class Spoil(Callback):
    def on_train_epoch_start(self, trainer, task):
        if trainer.current_epoch == 4:
            task.detector.head.output.weight.data *= -5


@pytest.mark.parametrize("targets", ["hard", "soft"])
def test_a_probe_learns_where_the_fake_is(toy, tmp_path, targets):
    bundle = fit(toy, tmp_path, model__targets=targets)
    summary = earmark.evaluate(earmark.score(bundle, toy["eval"]))
    assert (summary.eer, summary.f1) == (0, 1)
    assert summary.frame_eer < 0.03
    assert summary.overlap == {"same_clip": 0, "same_speaker": 0}


def test_a_probe_learns_from_clip_labels_alone(tmp_path):
    data = earmark.prepare("table", write_corpus(tmp_path / "c", spans=False), tmp_path / "d")
    bundle = fit(data, tmp_path / "run")
    assert "dev/frame_eer" not in bundle.provenance["chosen"]
    assert earmark.evaluate(earmark.score(bundle, data["eval"])).eer == 0


def test_the_model_is_the_best_on_dev_and_not_the_last(toy, tmp_path):
    bundle = fit(toy, tmp_path, trainer__callbacks=[{"class_path": f"{__name__}.Spoil"}])
    logged = pl.read_csv(tmp_path / "logs/version_0/metrics.csv").drop_nulls("dev/loss")
    best = logged.sort("dev/frame_eer", "dev/loss").row(0, named=True)
    assert best["epoch"] < 4
    found = earmark.evaluate(earmark.score(bundle, toy["dev"]))
    assert found.frame_eer == pytest.approx(best["dev/frame_eer"], abs=1e-6)
    assert found.overlap["same_clip"] == len(toy["dev"])


def test_features_are_computed_once(toy, tmp_path, monkeypatch):
    encoded, forward = [], Spectra.forward
    monkeypatch.setattr(Spectra, "forward", lambda s, w: encoded.extend(w) or forward(s, w))
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))
    first = fit(toy, tmp_path / "a")
    fit(toy, tmp_path / "b", seed=2)
    assert len(encoded) == len(toy["train"]) + len(toy["dev"])
    _, live = earmark.calibrate(first, toy["dev"])
    assert live.threshold == pytest.approx(first.calibration("dev").threshold, abs=1e-4)


def test_a_run_shorter_than_an_epoch_leaves_a_model(toy, tmp_path):
    bundle = fit(toy, tmp_path, trainer__max_steps=1)
    assert bundle.provenance["chosen"]["step"] == 1
    assert bundle.calibration() is not None


@pytest.mark.parametrize(
    "key", ["model.learning_rate", "trainer.epochs", "data.size", "trainer.limit_val_batches", "lr"]
)
def test_an_unknown_key_is_refused_before_any_work(toy, tmp_path, key):
    with pytest.raises(EarmarkError, match=key.rpartition(".")[2]):
        fit(toy, tmp_path / "run", **{key: 1})
    assert not (tmp_path / "run").exists()


def test_an_unknown_key_in_a_file_is_refused(toy, tmp_path):
    (tmp_path / "more.yaml").write_text("model:\n  init_args:\n    learning_rate: 1\n")
    words = ["--config", "probe/frame", f"--config={tmp_path}/more.yaml", "--out=x"]
    with pytest.raises(EarmarkError, match="learning_rate"):
        parse(build_parser(), [*words, "--data.train=a", "--data.dev=b"])


@pytest.mark.parametrize("name", shipped_names("recipe"))
def test_every_shipped_recipe_parses(name):
    words = ["--config", name, "--data.train=a", "--data.dev=b", "--out=c"]
    config = parse(build_parser(), words + ["--model.bundle=d"] * name.startswith("adaptation/"))
    assert (config.trainer.max_epochs or config.trainer.max_steps) > 0


def test_dev_must_differ_from_train(toy, tmp_path):
    with pytest.raises(EarmarkError, match="also in"):
        fit({"train": toy["train"], "dev": toy["train"]}, tmp_path)


def test_another_run_is_never_overwritten(toy, tmp_path):
    weights = fit(toy, tmp_path).manifest["weights"]
    with pytest.raises(EarmarkError, match=r"differs in model\.init_args\.lr"):
        fit(toy, tmp_path, model__lr=0.1)
    assert fit(toy, tmp_path).manifest["weights"] == weights


@pytest.mark.parametrize(("workers", "every"), [(0, 1), (1, 1), (1, 500)])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(
    toy, tmp_path, monkeypatch, workers, every
):
    options = {
        "config": "detector/aasist",
        "model.detector.dropout": 0.5,
        "model.detector.window": 16_000,
        "data.num_workers": workers,
        "checkpoint_every": every,
        "trainer.callbacks": [{"class_path": f"{__name__}.Crash"}],
    }
    whole = fit(toy, tmp_path / "whole", **options)
    monkeypatch.setattr(Crash, "armed", True)
    with pytest.raises(RuntimeError, match="power cut"):
        fit(toy, tmp_path / "broken", **options)
    monkeypatch.setattr(Crash, "armed", False)
    assert fit(toy, tmp_path / "broken", **options).manifest == whole.manifest
    torch.testing.assert_close(last_weights(tmp_path / "broken"), last_weights(tmp_path / "whole"))


def test_two_processes_train_as_one_does(toy, tmp_path):
    one = fit(toy, tmp_path / "one")
    options = {**PROBE_OPTIONS, "trainer.devices": 2, "trainer.strategy": "ddp"}
    options |= {
        "data.train": toy["train"].path,
        "data.dev": toy["dev"].path,
        "out": tmp_path / "two",
    }
    command = [sys.executable, "-m", "earmark", "fit", "--config=probe/frame"]
    command += [f"--{key}={value}" for key, value in options.items()]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run(command, check=True, timeout=300, env=environment)
    two = Bundle(tmp_path / "two/model")
    assert two.provenance["chosen"] == pytest.approx(one.provenance["chosen"], abs=1e-3)
    torch.testing.assert_close(
        two.detector.state_dict(), one.detector.state_dict(), atol=2e-3, rtol=0
    )


def test_aasist_trains_with_rawboost(toy, tmp_path):
    options = {"model.detector.channels": [2] * 6, "model.detector.window": 8000}
    options |= {"trainer.max_epochs": 1, "data.batch_size": 7}
    bundle = earmark.fit("detector/aasist", toy["train"], toy["dev"], tmp_path, options)
    assert bundle.detector.front_end.norm.num_batches_tracked == 2
    assert earmark.score(bundle, toy["eval"])["probability"].is_between(0, 1).all()


def test_wandb_is_one_flag_away(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    fit(toy, tmp_path / "plain", trainer__max_epochs=1)
    assert not (tmp_path / "plain/wandb").exists()
    fit(toy, tmp_path / "tracked", wandb="project", trainer__max_epochs=1)
    (log,) = (tmp_path / "tracked/wandb").glob("offline-run-*/*.wandb")
    assert b"dev/frame_eer" in log.read_bytes()


@pytest.mark.parametrize("offset", [0, 50])
def test_the_training_metric_does_not_depend_on_batches_or_offset(offset):
    rng = np.random.default_rng(0)
    is_spoof = rng.random(200) < 0.3
    scores = (rng.normal(is_spoof * 0.2, 0.1) + offset).astype("f4")
    metric = EqualErrorRate()
    for part in np.array_split(np.argsort(scores), 7):
        metric.update(torch.from_numpy(scores[part]), torch.from_numpy(is_spoof[part]))
    assert metric.compute().item() == pytest.approx(Trials.of(scores, is_spoof).eer().rate)


def test_an_option_that_was_unset_makes_another_run(toy, tmp_path):
    short = {"config": "detector/aasist", "trainer__max_epochs": 1}
    fit(toy, tmp_path, **short)
    earmark.fit(tmp_path / "config.yaml", toy["train"], toy["dev"], tmp_path)
    for key, value in (("trainer__gradient_clip_val", 0.1), ("model__detector__window", 8000)):
        with pytest.raises(EarmarkError, match=f"differs in .*{key.split('__')[-1]}"):
            fit(toy, tmp_path, **short, **{key: value})


@pytest.mark.parametrize("change", [{"train_share": 2}, {"part": {"class_path": "a.B"}}])
def test_changes_are_seen_in_options_of_any_name_and_shape(tmp_path, change):
    def claim(**own):
        settings = {"model": {}, "data": {"init_args": {"train_share": 1, "part": None, **own}}}
        with RunFolder(tmp_path, settings, settings, []).claim() as id:
            (tmp_path / "last.ckpt").touch()
            return id

    assert claim() == claim(train="moved", from_a_later_release=1)
    with pytest.raises(EarmarkError, match=f"differs in data.init_args.{next(iter(change))}"):
        claim(**change)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_loader_workers_outlive_the_signal_that_asks_for_a_checkpoint(toy):
    def signalled(clip, rng):
        os.kill(os.getpid(), signal.SIGUSR1)
        return clip

    places = {"train": toy["train"].path, "dev": toy["dev"].path}
    data = WaveformDataModule([signalled], **places, num_workers=1)
    data.bind(InputSpec(16_000, 0.25), 0)
    data.setup("fit")
    assert sum(map(len, data.train_dataloader())) == len(toy["train"])
