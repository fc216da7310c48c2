"""Killed runs, full disks and several processes."""

import errno
import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
import soundfile
import torch

import earmark
from earmark import EarmarkError
from earmark_core.files import work_folder
from earmark_data import parts
from earmark_data.dataset import Dataset
from earmark_evaluation import scoring
from tests.factories import RATE, WhistleDetector, noise

# Runs each command, in parts of 3 s, and notes the clips that it reads. `KILL_AT` is one's id.
SCRIPT = """
import os, shlex, signal, sys
from earmark.cli import main
from earmark_data import dataset, prepare

def noted(read, name):
    def run(*arguments):
        if name(*arguments) == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        os.write(1, f"read {name(*arguments)} {os.getpid()}\\n".encode())
        return read(*arguments)
    return run

prepare._read = noted(prepare._read, lambda entry: entry.info.id)
dataset.Dataset.clip = noted(dataset.Dataset.clip, lambda own, row: own.info(row).id)
for command in sys.argv[1:]:
    if command.startswith("score"):
        from earmark_evaluation import scoring
        scoring._PART_SECONDS = (3, 3)
    main(shlex.split(command))
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_PART_SECONDS", (3, 3))
    (tmp_path / "run.py").write_text(SCRIPT)
    own = {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}
    children = []

    def run(*commands, launcher=(), **settings):
        words = [sys.executable, *launcher, tmp_path / "run.py", *commands]
        settings = {**os.environ, **own, **settings}
        children.append(subprocess.Popen(words, env=settings, stdout=subprocess.PIPE, text=True))
        return children[-1]

    yield run
    for child in children:
        child.terminate()


def reads(child, status=0):
    """The id and process of each clip that was read."""
    lines = child.communicate(timeout=300)[0].splitlines()
    assert child.returncode == status
    return [line.split()[1:] for line in lines if line.startswith("read ")]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture
def scored_ids(monkeypatch):
    names, clip = [], Dataset.clip
    monkeypatch.setattr(
        Dataset, "clip", lambda own, row: names.append(own.info(row).id) or clip(own, row)
    )
    return names


@contextmanager
def room_for(size):
    """No file can pass this size, which fails a write as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with pytest.raises(OSError) as failure:
            yield failure
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert failure.value.errno == errno.EFBIG


def test_two_processes_score_each_clip_once_as_one_does(start, make_bundle, toy, tmp_path):
    bundle = make_bundle()
    soundfile.write(tmp_path / "lone.wav", noise(1), RATE)
    jobs = {"uneven": [own.path for own in toy.values()], "lone": [tmp_path / "lone.wav"]}
    commands = [
        f"score {bundle.path} {' '.join(map(str, inputs))} --out {tmp_path / name}.parquet"
        for name, inputs in jobs.items()
    ]
    torchrun = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1")
    found = reads(start(*commands, launcher=(*torchrun, f"--master-port={free_port()}")))
    assert len(found) == len({name for name, _ in found}) == 31
    assert len({process for _, process in found}) == 2
    for name, inputs in jobs.items():
        assert pl.read_parquet(tmp_path / f"{name}.parquet").equals(earmark.score(bundle, inputs))
    assert not list(tmp_path.glob("*.partial"))


def test_a_killed_task_of_srun_hangs_no_other_and_loses_only_its_parts(
    start, make_bundle, toy, tmp_path, scored_ids
):
    bundle, out = make_bundle(window=RATE), tmp_path / "s.parquet"
    job = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.1", "KILL_AT": "train.10"}
    job["MASTER_PORT"] = free_port()
    command = f"score {bundle.path} {toy['train'].path} --out {out}"
    first, second = (start(command, SLURM_PROCID=n, SLURM_LOCALID=n, **job) for n in "01")
    reads(second, -signal.SIGKILL)
    reads(first, 1)
    assert not out.exists()
    scored_ids.clear()
    resumed = earmark.score(bundle, toy["train"], out)
    assert sorted(scored_ids) == ["train.10", "train.11", "train.9"]
    assert resumed.equals(earmark.score(bundle, toy["train"]))


@pytest.mark.parametrize(
    "settings", [{}, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}], ids=["batch", "shell"]
)
def test_a_lone_process_in_an_allocation_waits_for_no_other(monkeypatch, settings):
    shared = {"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    for name, value in {**shared, **settings}.items():
        monkeypatch.setenv(name, value)
    assert parts.launched() == parts.ALONE


@pytest.mark.parametrize(("visible", "device"), [(4, "cuda:3"), (1, "cuda:0")])
def test_each_local_rank_takes_a_device(monkeypatch, visible, device):
    for name, value in (("is_available", True), ("device_count", visible), ("set_device", None)):
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    ranks = parts.Ranks(rank=7, count=8, local_rank=3)
    assert [ranks.device(name) for name in (None, "cuda", "cpu")] == [device, device, "cpu"]


@pytest.mark.parametrize("change", [None, "model", "channel", "precision", "file"])
def test_parts_outlast_a_full_disk_and_serve_only_the_same_work(
    make_bundle, tmp_path, monkeypatch, change
):
    bundle, out = make_bundle(calibrated=False), tmp_path / "out/s.csv"
    (folder := tmp_path / ("long" * 60)).mkdir()  # so that the table is the largest file
    files = [folder / f"{number}.wav" for number in range(30)]
    for number, file in enumerate(files):
        soundfile.write(file, noise(0.3, number), RATE)
    with room_for(8000) as failure:
        earmark.score(bundle, files, out, format="asvspoof5")
    assert failure.value.filename == str(out)
    assert [path.name for path in out.parent.iterdir()] == ["s.csv.partial"]
    if change == "model":
        bundle = make_bundle("other", calibrated=False, sample_rate=8000)
    if change == "file":
        soundfile.write(files[3], noise(0.3, 99), RATE)
    options = {"channel": {"channel": "g711-ulaw"}, "precision": {"precision": "bfloat16"}}
    expected = earmark.score(bundle, files, **options.get(change, {}))
    if change is None:
        monkeypatch.delattr(WhistleDetector, "forward")
    assert earmark.score(bundle, files, out, **options.get(change, {})).equals(expected)
    assert [path.name for path in out.parent.iterdir()] == ["s.csv"]


def test_no_other_run_or_folder_is_disturbed(make_bundle, toy, tmp_path):
    bundle = make_bundle(calibrated=False)
    with (
        work_folder(tmp_path / "a.csv.partial", ".earmark-parts"),
        pytest.raises(EarmarkError, match="another run"),
    ):
        earmark.score(bundle, toy["dev"], tmp_path / "a.csv")
    (tmp_path / "b.csv.partial/notes").mkdir(parents=True)
    with pytest.raises(EarmarkError, match="not empty"):
        earmark.score(bundle, toy["dev"], tmp_path / "b.csv")
    bundle.detector.register_forward_hook(lambda *_: (tmp_path / "c.csv").touch())
    with pytest.raises(EarmarkError, match="--overwrite"):
        earmark.score(bundle, toy["dev"], tmp_path / "c.csv")
    assert (tmp_path / "c.csv").read_text() == ""


def test_prepare_goes_on_after_a_kill(start, toy, toy_table, tmp_path):
    command = f"prepare table {toy_table} --out {tmp_path / 'data'}"
    reads(start(command, KILL_AT="eval.3"), -signal.SIGKILL)
    assert not (tmp_path / "data").exists()
    assert [name for name, _ in reads(start(command))] == toy["eval"].index["id"].to_list()
    for split, dataset in toy.items():
        assert Dataset(tmp_path / "data" / split).index.equals(dataset.index)
    names = {path.name for path in (tmp_path / "data").rglob("*")}
    assert names == {*toy, "index.parquet", "shard-000000.tar"}


def test_prepare_leaves_no_dataset_on_a_full_disk(toy_table, tmp_path):
    with room_for(100_000) as failure:
        earmark.prepare("table", toy_table, tmp_path / "data")
    assert failure.value.filename.endswith("data.partial/train/shard-000000.tar")
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    assert len(earmark.prepare("table", toy_table, tmp_path / "data")["train"]) == 14
