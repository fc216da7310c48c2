import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import earmark
from earmark import EarmarkError
from tests.earmark_training import jobs
from tests.earmark_training.jobs import PROBE, WHISTLE, arguments, callback, environment, fit
from tests.servers import LOGIN, QUERY, SECRET, serve


@pytest.fixture(autouse=True, scope="module")
def offline(tmp_path_factory):
    import wandb

    wandb.teardown()  # or a killed child's run would live on in an earlier test's service
    with pytest.MonkeyPatch.context() as patch:
        for name, value in jobs.offline_wandb(tmp_path_factory.mktemp("wandb")).items():
            patch.setenv(name, value)
        yield
        wandb.teardown()


@pytest.fixture(scope="module")
def remote(toy):
    with serve(toy["train"].path.parent) as server:
        signed = {split: f"http://{server.host}/{split}?{QUERY}" for split in toy}
        yield signed | {"dev": f"http://{LOGIN}@{server.host}/dev"}


def recorded(run):
    (log,) = run.glob("*.wandb")
    return log.read_bytes()


def leaks(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return [path for path in files if SECRET.encode() in path.read_bytes()]


def test_a_killed_run_resumes_with_its_id_and_tells_no_secret(toy, remote, tmp_path, monkeypatch):
    options = {**WHISTLE, **callback("Trouble"), "model.detector.dropout": 0.5}
    whole = fit(toy, tmp_path / "whole", options)
    assert not (tmp_path / "whole/wandb").exists()

    run = tmp_path / "run"
    options |= {"wandb": "tests", "checkpoint_every": 1, "data.num_workers": 1}
    words = ["fit", *arguments(remote, run, options)]
    with (tmp_path / "log").open("w") as log:
        env = environment(TROUBLE="7 SIGKILL")
        killed = subprocess.run([jobs.EARMARK, *words], env=env, stderr=log, timeout=300)
    assert killed.returncode == -signal.SIGKILL, (tmp_path / "log").read_text()
    (run / ".0123-half.partial").touch()  # as if it had been writing
    monkeypatch.setattr(sys, "argv", ["earmark", *words])
    assert fit(remote, run, options | {"data.num_workers": 0}).manifest == whole.manifest
    assert not list(run.glob(".*.partial"))

    id = json.loads((run / "run.json").read_text())["id"]
    first, second = sorted(run.glob("wandb/offline-run-*"))
    assert first.name.endswith(id) and second.name.endswith(id)
    for part in ("batch_size", "dev/eer", "dev-det/", f"model-{id}", "weights.safetensors"):
        assert part.encode() in recorded(second)
    assert len(list(second.rglob("*.mp3"))) == 4
    assert "EER" in next(second.rglob("*.table.json")).read_text()
    assert not leaks(tmp_path)


def test_a_study_is_one_group_and_keeps_what_it_is_told_to(remote, tmp_path, monkeypatch):
    own = {key: value for key, value in PROBE.items() if key != "config"}
    study = {"study": "earmark_studies.recipes.RecipeStudy", "seeds": [1, 2]}
    study["arms"] = {"probe": {"recipe": "probe/frame", "options": own}}
    (tmp_path / "study.yaml").write_text(yaml.dump(study))
    options = {"train": remote["train"], "dev": remote["dev"], "tests": {"eval": remote["eval"]}}
    options |= {"options": {"data.augmented": remote["train"]}}
    quiet = {"wandb": "tests", "wandb_audio": False, "wandb_model": False}
    out = tmp_path / "study"
    results = earmark.study(tmp_path / "study.yaml", out, options | quiet)
    group = f"study-{(out / '.earmark-study').read_text()}".encode()
    runs = list(out.rglob("offline-run-*"))
    assert [group in recorded(run) for run in runs] == [True] * 3
    assert not any(b"safetensors" in recorded(run) for run in runs)
    assert not list(out.rglob("*.mp3"))
    assert "probe" in next(out.glob("wandb/offline-run-*/**/*.table.json")).read_text()
    assert not leaks(tmp_path)
    assert earmark.study(tmp_path / "study.yaml", out, options) == results


@pytest.mark.parametrize("key", ["data.dev", "data.trian", "data.batch_size", "out"])
def test_a_refusal_tells_no_secret(remote, tmp_path, key):
    with pytest.raises(EarmarkError) as refusal:
        fit(remote, tmp_path, WHISTLE | {key: remote["train"]})
    assert SECRET not in str(refusal.value)
