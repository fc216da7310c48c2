"""The processes of a job, whether Lightning, torchrun or srun started them."""

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from lightning.pytorch.strategies.launchers import _MultiProcessingLauncher
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch import distributed

from earmark_core.errors import EarmarkError
from earmark_data.parts import ALONE, Ranks, launched

Value = TypeVar("Value")

_PATIENCE = timedelta(days=30)  # a process that dies is noticed at once


def build_trainer(**options: Any) -> Trainer:
    """A `Trainer` that takes its nodes, and by default its devices, from any launcher."""
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    options = {"accelerator": "auto", "devices": "auto", "sync_batchnorm": True, **options}
    if options["accelerator"] == "auto" and not torch.cuda.is_available():
        options["accelerator"] = "cpu"  # as `score` does; Apple's GPUs lack float64
    options["sync_batchnorm"] &= options["accelerator"] != "cpu"  # torch has it only for GPUs
    count, per_node = launched().count, _per_node()
    if count > 1:
        options["num_nodes"] = count // per_node
        options["devices"] = per_node if options["devices"] == "auto" else options["devices"]
    try:
        plugins = listed(options.pop("plugins", None))
        if not any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
            plugins = [*plugins, *_environment()]
        trainer = Trainer(**options, plugins=plugins)
    except (MisconfigurationException, ValueError) as error:
        raise EarmarkError(f"the trainer's settings do not fit: {error}") from None
    if count > 1 and (trainer.num_devices, trainer.world_size) != (per_node, count):
        raise EarmarkError(
            f"the launcher started {per_node} processes on each node, and the config asks for "
            f"{trainer.num_devices}; pass --trainer.devices {per_node}"
        )
    strategy = trainer.strategy
    spawns = isinstance(strategy.launcher, _MultiProcessingLauncher)  # whose callbacks are lost
    if spawns or not isinstance(strategy, DDPStrategy | SingleDeviceStrategy):
        raise EarmarkError("the strategy must be auto or ddp; in a notebook, use one device")
    return trainer


def listed(value: Any) -> list[Any]:
    """One of the options that Lightning takes alone, as a list or as a switch."""
    return value if isinstance(value, list) else [] if value in (None, True, False) else [value]


def _per_node() -> int:
    if launched().count == 1:
        return 1
    found = os.environ.get("LOCAL_WORLD_SIZE" if "RANK" in os.environ else "SLURM_NTASKS_PER_NODE")
    if not found:
        raise EarmarkError("start several processes with torchrun, or srun --ntasks-per-node")
    return min(int(found), launched().count)


def _environment() -> list[ClusterEnvironment]:
    if launched().count == 1:  # in a batch script, Lightning would wait for tasks that none starts
        return [LightningEnvironment()] if "SLURM_NTASKS" in os.environ else []
    if "RANK" in os.environ:
        return [TorchElasticEnvironment()]
    # Lightning's requeue saves from a signal handler, in the middle of a step, and then prefers
    # that file to the weights in memory.
    return [SLURMEnvironment(auto_requeue=False)]


@contextmanager
def meet(trainer: Trainer) -> Iterator[Ranks]:
    """Start or join the trainer's other processes now, and not only once it trains.

    They may wait for each other in `Ranks.gather` for days, where a collective would time out.
    """
    strategy, launcher = trainer.strategy, trainer.strategy.launcher
    if launcher is None:
        yield ALONE
        return
    try:
        try:
            launcher.launch(strategy.setup_environment, trainer=trainer)
        except (ValueError, distributed.DistError) as error:
            raise EarmarkError(f"the job's processes could not meet: {error}") from None
        group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        yield Ranks(trainer.global_rank, trainer.world_size, trainer.local_rank, group)
    except BaseException as error:
        launcher.kill(signal.SIGKILL)  # those that Lightning started, which NCCL would keep waiting
        if isinstance(error, RuntimeError) and "gloo/transport" in str(error):
            raise EarmarkError("another process of this job has stopped; see its error") from None
        raise
    distributed.destroy_process_group(group)


def lead(ranks: Ranks, work: Callable[[], Value]) -> Value:
    """Do `work` on rank 0 while the others wait. All get its result, or its refusal."""
    if ranks.rank:
        result, refusal = ranks.gather((None, None))[0]
        if refusal is not None:
            raise EarmarkError(refusal)
        return result  # type: ignore[return-value]
    try:
        found = work()
    except (EarmarkError, OSError) as error:
        ranks.gather((None, str(error)))
        raise
    ranks.gather((found, None))
    return found
