"""The checkpoint from which a stopped run goes on as if it had never stopped."""

import io
import logging
import signal
import threading
from pathlib import Path
from typing import Any, NoReturn

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from earmark_core.files import atomic

log = logging.getLogger(__name__)

STOPPED = 128 + signal.SIGTERM  # the exit status


class WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own way passes through the system's temporary folder, and hides some errors."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()  # torch reports a full disk as an error of its own
        torch.save(checkpoint, buffer)
        with atomic(Path(path)) as scratch:
            scratch.write_bytes(buffer.getbuffer())


class KeepLast(Checkpoint):
    """Saves after each epoch and every so many steps; and on SIGTERM or SIGUSR1, which stop it.

    Lightning's handler of SIGTERM would save nothing, start a collective in the middle of a
    step, and exit with the status 0.
    """

    def __init__(self, path: Path, every: int) -> None:
        self.path, self.every = path, every
        self._due = self._signalled = False

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGUSR1):  # Lightning puts the old ones back
                signal.signal(number, lambda *_: setattr(self, "_signalled", True))

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.on_train_start(trainer, task)  # the last validation may be a call of its own

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        steps, part = divmod(index + 1, trainer.accumulate_grad_batches)
        if part or index + 1 >= trainer.num_training_batches:
            return
        self._due |= steps % self.every == 0
        if not _validates_next(trainer, index):  # a resumed run would skip that validation
            self._save_if_due(trainer)

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._due = True
        self._save_if_due(trainer)

    def on_save_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["should_stop"] = trainer.should_stop

    def on_load_checkpoint(
        self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        trainer.should_stop = checkpoint.get("should_stop", False)
        # Under max_steps, Lightning would add a batch to a finished epoch unless it is closed.
        loop = checkpoint["loops"]["fit_loop"]
        epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
        if epochs["total"]["completed"] < epochs["total"]["processed"]:
            for counts in (epochs["total"], epochs["current"]):
                counts["completed"] = counts["processed"]
            batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)

    def _save_if_due(self, trainer: Trainer) -> None:
        stop = trainer.strategy.reduce_boolean_decision(self._signalled, all=False)
        if self._due or stop:
            self._due = False
            for logger in trainer.loggers:
                logger.save()
            trainer.save_checkpoint(self.path, weights_only=False)
        if stop:
            _stop(trainer)


def _validates_next(trainer: Trainer, index: int) -> bool:
    epochs, interval = trainer.check_val_every_n_epoch, trainer.val_check_batch
    if not interval or (epochs and (trainer.current_epoch + 1) % epochs):
        return False
    return ((index if epochs else trainer.fit_loop.total_batch_idx) + 1) % interval == 0


def _stop(trainer: Trainer) -> NoReturn:
    if trainer.is_global_zero:
        log.warning("stopped after step %d; the same command resumes", trainer.global_step)
    raise SystemExit(STOPPED)
