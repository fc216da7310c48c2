import json
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
import yaml
from lightning.pytorch.accelerators import CUDAAccelerator

import earmark
from earmark import EarmarkError
from earmark_core.options import as_arguments
from earmark_core.shipped import shipped_names
from earmark_data import feature_cache
from earmark_data.batching import check_shares
from earmark_models.bundle import Bundle
from earmark_training import ranks
from earmark_training.config import build_parser, parse
from tests.earmark_training import jobs
from tests.earmark_training.jobs import PROBE, WHISTLE, arguments, callback, environment, fit, state
from tests.factories import WhistleDetector

SEEN = callback("Witness")
UNEVEN = {"data.batch_size": 5}  # 14 clips: shares of 3 and 2, and then of 2 and 2
EQUAL = ["probe", "unit", "consistency", "end to end", "accumulated", "replay"]


def cases(toy, folder):
    spliced = earmark.splice("cases", toy["train"], folder / "cases", 5, [0.02], any_speaker=True)
    base = Bundle.create(folder / "base", WhistleDetector())
    smoothing = {"data.augmented": spliced, "model.consistency_weight": 1}
    replay = {"config": "adaptation/replay", "model.bundle": base, "data.augmented": toy["eval"]}
    tiny = {"model.detector.channels": [2] * 6, "model.detector.window": 8000}
    found = {
        "probe": PROBE | {"data.num_workers": 2},  # and one shard
        "unit": PROBE | {"config": "probe/unit", "model.anchors": "grid"},
        "consistency": PROBE | smoothing,
        "end to end": WHISTLE,
        "accumulated": PROBE | {"trainer.accumulate_grad_batches": 2},
        "replay": replay | {"model.lr": 0.05, "trainer.max_steps": 5},
        "batch norm": {"config": "detector/aasist", "trainer.max_epochs": 1, **tiny},
    }
    sizes = {"consistency": {"data.batch_size": 12}}  # whole groups are shared out
    quiet = {"trainer.enable_progress_bar": False}
    return {name: own | sizes.get(name, UNEVEN) | SEEN | quiet for name, own in found.items()}


@pytest.fixture(scope="module")
def job(toy, tmp_path_factory):
    """Every case in one launch of two ranks, with the variables that torchrun sets."""
    folder = tmp_path_factory.mktemp("job")
    options = cases(toy, folder)
    slow = {"model.encoder": "tests.earmark_training.jobs.SlowOnOneNode"}
    study = {"study": "earmark_studies.recipes.RecipeStudy", "seeds": [1]}
    study |= {"train": toy["train"], "dev": toy["dev"], "tests": {"eval": toy["eval"]}}
    own = {key: value for key, value in options["end to end"].items() if key != "config"}
    study["arms"] = {"whistle": {"recipe": "detector/aasist", "options": own}}
    (folder / "study.yaml").write_text(yaml.dump(json.loads(as_arguments({"": study})[0][3:])))
    fits = {
        **options,
        "tracked": WHISTLE | {"wandb": "tests"},
        "slow": PROBE | slow | {"data.cache": folder / "node{rank}"},
        "finished": options["probe"] | {"out": folder / "probe"},
        "refused": options["probe"] | {"out": folder / "probe", "seed": 2},
    }
    commands = {name: ["fit", *arguments(toy, folder / name, own)] for name, own in fits.items()}
    commands["study"] = ["study", f"{folder}/study.yaml", f"--out={folder}/study"]
    commands["broken"] = ["fit", *arguments(toy, folder / "broken", WHISTLE | callback("Trouble"))]
    (folder / "commands.json").write_text(json.dumps([*commands.values()]))
    shared = environment(WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", TROUBLE="2 error")
    shared |= jobs.offline_wandb(folder) | {"EARMARK_CACHE": str(folder / "cache")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", jobs.__name__, folder / "commands.json"],
            env=shared | dict.fromkeys(("RANK", "LOCAL_RANK"), rank),
            stdout=(folder / f"out{rank}").open("w"),
            stderr=(folder / f"err{rank}").open("w"),
        )
        for rank in "01"
    ]
    try:
        for process in processes:
            process.wait(400)
    finally:
        for process in processes:
            process.kill()
    errors = [(folder / f"err{rank}").read_text() for rank in "01"]
    lasts = [(folder / f"out{rank}").read_text().splitlines()[-1] for rank in "01"]
    statuses = [json.loads(line) for line in lasts]
    expected = [int(name in ("refused", "broken")) for name in commands]
    assert statuses == [expected] * 2, "\n".join(errors)
    return SimpleNamespace(folder=folder, options=options, errors=errors)


def seen(run):
    return Counter(run.with_name(f"{run.name}.seen").read_text().splitlines())


@pytest.mark.parametrize("name", EQUAL)
def test_two_ranks_equal_one_process_with_whole_batches(job, toy, tmp_path, name):
    plain = {"trainer.accumulate_grad_batches": 1, "data.num_workers": 0}
    one = fit(toy, tmp_path / "one", job.options[name] | plain)
    assert seen(job.folder / name) == seen(tmp_path / "one")
    torch.testing.assert_close(
        state(job.folder / name), state(tmp_path / "one"), rtol=1e-3, atol=1e-4
    )
    two = Bundle(job.folder / name / "model")
    assert two.provenance["chosen"] == pytest.approx(one.provenance["chosen"], abs=1e-4)


def test_batch_norm_on_cpus_reports_the_figures_of_the_model_that_is_kept(job, toy):
    assert set(seen(job.folder / "batch norm").values()) == {1}
    assert len(seen(job.folder / "batch norm")) == len(toy["train"]) + len(toy["dev"])
    bundle = Bundle(job.folder / "batch norm/model")
    table = earmark.score(bundle, toy["dev"])
    labels = (table["label"] == "spoof").to_torch().float()
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        table["score"].to_torch().float(), labels
    )
    assert bundle.provenance["chosen"]["dev/loss"] == pytest.approx(loss.item(), abs=1e-4)


def test_a_node_may_extract_for_longer_than_a_collective_waits(job):
    assert (job.folder / "slow/model").exists()
    assert [len([*job.folder.glob(f"node{n}/features/*")]) for n in (0, 1)] == [2, 2]


def test_only_rank_0_logs(job):
    id = json.loads((job.folder / "tracked/run.json").read_text())["id"]
    (run,) = job.folder.rglob("offline-run-*")
    assert run.name.endswith(id)
    assert [path.name for path in (job.folder / "tracked/logs").iterdir()] == ["version_0"]


def test_a_refusal_or_an_error_on_one_rank_stops_both_with_a_message(job):
    assert all("differs in seed" in own and "Traceback" not in own for own in job.errors)
    assert "another process of this job has stopped" in job.errors[0]
    assert "power cut" in job.errors[1]
    assert not (job.folder / "broken/model").exists()


def test_a_study_trains_on_all_ranks(job):
    (run,) = job.folder.glob("study/runs/*/")
    assert int(Bundle(run / "model").provenance["config"]["trainer"]["devices"]) == 2
    assert Bundle(run / "model").manifest == Bundle(job.folder / "end to end/model").manifest
    results = json.loads((job.folder / "study/results.json").read_text())
    assert results["arms"]["whistle"]["eval"]["eer"]["mean"] == 0


def test_a_batch_that_cannot_be_shared_is_refused_before_any_work(toy, tmp_path, monkeypatch):
    with pytest.raises(EarmarkError, match=r"5 clips .* 8 devices; use --trainer\.devices 5"):
        check_shares(5, "clips", 8)
    monkeypatch.setattr(feature_cache.FeatureCache, "__init__", None)
    with pytest.raises(EarmarkError, match="in 5 parts"):
        fit(toy, tmp_path / "run", PROBE | {"trainer.accumulate_grad_batches": 5})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", shipped_names("trainer"))
def test_trainer_configs_keep_the_recipe_and_share_batch_norm(name, monkeypatch):
    words = ["--config=detector/aasist", "--data.train=a", "--data.dev=b", "--out=c"]
    config = parse(build_parser(), [*words, f"--config={name}"])
    assert (config.data.init_args.batch_size, config.trainer.max_epochs) == (24, 100)
    assert len(config.data.init_args.transforms) == 1
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr("lightning.fabric.accelerators.cuda.num_cuda_devices", lambda: 4)
    trainer = ranks.build_trainer(**config.trainer.as_dict() | {"logger": False})
    assert trainer.world_size == config.trainer.devices
    assert trainer.world_size == 1 or trainer.strategy._layer_sync


def test_the_layout_comes_from_the_launcher(monkeypatch):
    batch = {"NTASKS": 6, "NTASKS_PER_NODE": 2, "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    for name, value in batch.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    alone = ranks.build_trainer(accelerator="cpu", devices=2, logger=False)  # with no srun
    assert (alone.world_size, alone.strategy.cluster_environment.creates_processes_externally) == (
        2,
        False,
    )
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "6")
    trainer = ranks.build_trainer(accelerator="cpu", logger=False)
    assert (trainer.num_nodes, trainer.num_devices) == (3, 2)
    with pytest.raises(EarmarkError, match=r"pass --trainer\.devices 2"):
        ranks.build_trainer(accelerator="cpu", devices=1, logger=False)


def test_a_strategy_that_would_lose_the_best_weights_is_refused():
    with pytest.raises(EarmarkError, match="auto or ddp"):
        ranks.build_trainer(accelerator="cpu", devices=2, strategy="ddp_spawn", logger=False)


SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
export BATCH_PID=$PPID SLURM_STEP_NUM_TASKS=2 SLURM_LOCALID=0
for node in 0 1; do SLURM_PROCID=$node SLURM_NODEID=$node "$@" & tasks[node]=$!; done
trap 'kill -USR1 ${tasks[@]}' USR1
while [[ $(jobs -r) ]]; do wait; done
"""


@pytest.mark.skipif(sys.platform != "linux", reason="SLURM runs on Linux")
def test_the_slurm_example_saves_and_requeues_before_the_time_limit(toy, tmp_path):
    scontrol = f'#!/bin/sh\necho "$@" $(ls {tmp_path}/run/*.ckpt) >> {tmp_path}/calls'
    for name, script in {"srun": SRUN, "scontrol": scontrol}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    slurm = {"JOB_ID": "42", "NTASKS": "2", "NNODES": "2", "NTASKS_PER_NODE": "1"}
    env = environment(TROUBLE="2 deadline", **{f"SLURM_{k}": v for k, v in slurm.items()})
    env["PATH"] = f"{tmp_path}:{jobs.EARMARK.parent}:{env['PATH']}"
    options = WHISTLE | callback("Trouble")
    words = ["fit", *arguments(toy, tmp_path / "run", options)]
    subprocess.run(["bash", jobs.ROOT / "examples/earmark.sbatch", *words], env=env, timeout=300)
    assert (tmp_path / "calls").read_text() == f"requeue 42 {tmp_path}/run/last.ckpt\n"
    assert torch.load(tmp_path / "run/last.ckpt")["global_step"] == 2
    for run in ("run", "whole"):  # on one process, since any number may resume it
        fit(toy, tmp_path / run, options)
    torch.testing.assert_close(state(tmp_path / "run"), state(tmp_path / "whole"))
