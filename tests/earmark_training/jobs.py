"""What the tests of stopped and shared runs have in common.

As a program, it is one rank of a job, and runs each command of a JSON list.
"""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
from lightning import Callback

from earmark_core.errors import EarmarkError
from earmark_core.options import as_arguments
from earmark_data.batching import Batch
from tests.factories import PROBE_OPTIONS, Spectra

ROOT = Path(__file__).parents[2]
EARMARK = Path(sys.executable).with_name("earmark")
PATIENCE = 8  # seconds
PROBE = {"config": "probe/frame", **PROBE_OPTIONS, "trainer.max_epochs": 2}
WHISTLE = {
    "config": "detector/aasist",
    "model.detector": "tests.factories.WhistleDetector",
    "model.lr": 0.05,
    "data.transforms": [],
    "data.batch_size": 4,
    "trainer.max_epochs": 2,
    "trainer.enable_progress_bar": False,
}


def arguments(data, out, options):
    places = {"data.train": data["train"], "data.dev": data["dev"], "out": out}
    return as_arguments({"config": options["config"], **options, **places, **options})


def fit(data, out, options):
    from earmark_evaluation.fitting import fit_bundle

    return fit_bundle(arguments(data, out, {"trainer.accelerator": "cpu", **options}))


def callback(name):
    return {"trainer.callbacks": [{"class_path": f"tests.earmark_training.jobs.{name}"}]}


def state(run):
    """Adam's moments show the gradients' scale, to which the weights are blind."""
    checkpoint = torch.load(run / "last.ckpt", weights_only=True)
    moments = [own["exp_avg"] for own in checkpoint["optimizer_states"][0]["state"].values()]
    return checkpoint["state_dict"], moments


def environment(**more):
    """For processes that meet on this machine alone, and use no GPU."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    alone = {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    return {**os.environ, **place, **alone, **more}


def offline_wandb(folder):
    folders = {f"WANDB_{name}_DIR": str(folder / name) for name in ("DATA", "CACHE", "CONFIG")}
    return {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", **folders}


class Trouble(Callback):
    """After the step that $TROUBLE names, as in `5 SIGKILL`, the last rank meets what it names."""

    def on_train_batch_end(self, trainer, *_):
        step, _, what = os.environ.get("TROUBLE", "").partition(" ")
        if str(trainer.global_step) != step or trainer.global_rank + 1 < trainer.world_size:
            return
        if what == "error":
            raise EarmarkError("power cut")
        if what == "scheduler":  # which signals the group that we lead, and each worker
            workers = " ".join(str(own.pid) for own in multiprocessing.active_children())
            assert workers
            command = f"kill -TERM -{os.getpid()} {workers}"
            subprocess.run(command, shell=True, check=True, start_new_session=True)
            return
        if what == "deadline":  # SLURM tells the batch script, which tells srun, which tells us
            told = signal.signal(signal.SIGUSR1, signal.default_int_handler)
            try:
                os.kill(int(os.environ["BATCH_PID"]), signal.SIGUSR1)
                time.sleep(120)
            except KeyboardInterrupt:
                signal.signal(signal.SIGUSR1, told)
                what = "SIGUSR1"
        os.kill(os.getpid(), signal.Signals[what])


class Witness(Callback):
    """Notes each batch's clips beside the run's folder."""

    def on_train_batch_start(self, trainer, task, batch, index):
        self.note(trainer, f"step {trainer.global_step}", batch)

    def on_validation_batch_start(self, trainer, task, batch, index):
        self.note(trainer, f"dev {trainer.global_step}", batch)

    def note(self, trainer, when, batch: Batch):
        extra = batch.augmented.infos if batch.augmented else []
        lines = [f"{when} {info.id}\n" for info in batch.infos]
        lines += [f"{when} +{info.id}\n" for info in extra]
        with Path(f"{trainer.default_root_dir}.seen").open("a") as file:
            file.write("".join(lines))


class SlowOnOneNode(Spectra):
    """The last node extracts for longer than a collective waits."""

    def forward(self, waveforms):
        if os.environ.get("RANK") == "1" and not hasattr(self, "slept"):
            self.slept = time.sleep(PATIENCE + 1)
        return super().forward(waveforms)


def main(commands):
    from earmark.cli import main as earmark

    statuses = []
    for words in json.loads(Path(commands).read_text()):
        if torch.distributed.is_initialized():
            seconds = PATIENCE if "SlowOnOneNode" in str(words) else 300
            torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=seconds))
        try:
            earmark([word.replace("{rank}", os.environ["RANK"]) for word in words])
            statuses.append(0)
        except SystemExit as stop:
            statuses.append(stop.code)
    print(json.dumps(statuses))


if __name__ == "__main__":
    main(sys.argv[1])
