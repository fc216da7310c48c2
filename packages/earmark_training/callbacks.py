"""The callbacks that every run has."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import RichProgressBar
from torch import Tensor

from earmark_core.errors import EarmarkError
from earmark_training.task import Task

log = logging.getLogger(__name__)


class KeepBest(Callback):
    """Remembers the weights that did best on the development set, if the task has criteria."""

    def __init__(self) -> None:
        self.figures: dict[str, float] = {}
        self.weights: dict[str, Tensor] = {}
        self.last_step = -1

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, Task)
        found = {k: float(v) for k, v in trainer.callback_metrics.items() if k.startswith("dev/")}
        if missing := [name for name in task.criteria if name not in found]:
            raise EarmarkError(f"the task chooses by {missing[0]}, but logs only {list(found)}")
        self.last_step = trainer.global_step
        if trainer.is_global_zero:
            shown = ", ".join(f"{name} {value:.4f}" for name, value in found.items())
            log.info("step %d: %s", trainer.global_step, shown)
        if not task.criteria:
            self.figures = {**found, "step": trainer.global_step}
        elif not self.figures or [found[n] for n in task.criteria] < [
            self.figures[n] for n in task.criteria
        ]:
            self.figures = {**found, "step": trainer.global_step}
            self.weights = {k: v.to("cpu", copy=True) for k, v in task.learnt_state().items()}

    def state_dict(self) -> dict[str, Any]:
        return {"figures": self.figures, "weights": self.weights, "last_step": self.last_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class KeepBundles(Callback):
    """Leaves the model as a bundle every so many steps. A resumed run keeps those it finds."""

    def __init__(self, folder: Path, every: int, create: Callable[[Path, int], object]) -> None:
        self.folder, self.every, self.create = folder, every, create

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        step = trainer.global_step
        path = self.folder / f"step-{step:06d}"
        if step and step % self.every == 0 and trainer.is_global_zero and not path.exists():
            self.folder.mkdir(exist_ok=True)
            self.create(path, step)


class ProgressBar(RichProgressBar):
    def get_metrics(self, trainer: Trainer, task: LightningModule) -> dict[str, Any]:
        return {k: v for k, v in super().get_metrics(trainer, task).items() if k != "v_num"}


class SeedEachStep(Callback):
    """Makes dropout depend on the step alone, so that a resumed run draws what it would have."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(
        self, trainer: Trainer, task: LightningModule, batch: Any, index: int
    ) -> None:
        place = [self.seed, trainer.current_epoch, index, trainer.global_rank]
        torch.manual_seed(np.random.SeedSequence(place).generate_state(1)[0])
