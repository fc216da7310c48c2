"""From a config to a bundle."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from jsonargparse import Namespace
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from earmark_core.errors import EarmarkError
from earmark_data.datamodules import ClipDataModule
from earmark_models.bundle import Bundle
from earmark_models.component import describe
from earmark_models.provenance import DataSeen
from earmark_training.callbacks import KeepBest, KeepBundles, KeepLast, ProgressBar, SeedEachStep
from earmark_training.config import build_parser, parse
from earmark_training.run_folder import RunFolder
from earmark_training.task import Task

log = logging.getLogger(__name__)

_NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    ".*module.s. in eval mode",  # frozen encoders
    ".*number of training batches",
    ".*resuming from a checkpoint that ended before",  # the data module keeps its place
    ".*`isinstance.treespec, LeafSpec.` is deprecated",
)


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    data: ClipDataModule


def train(arguments: Sequence[str]) -> Trained | None:
    """Run, resume or find finished what the options of `earmark fit` describe.

    Processes other than rank 0 get None.
    """
    parser = build_parser()
    config = parse(parser, arguments)
    if config.trainer.max_epochs is None and config.trainer.max_steps < 0:
        raise EarmarkError("say how long to train, with --trainer.max_epochs or max_steps")
    settings = json.loads(parser.dump(config, format="json"))
    data: ClipDataModule = parser.instantiate(Namespace(data=config.data)).data
    seen = [*(DataSeen.of(own, "train") for own in data.learnt), DataSeen.of(data.dev, "dev")]
    folder = RunFolder(config.out, {**settings, "datasets": [own.fingerprint for own in seen]})
    if folder.model.exists():
        log.info("%s is finished already", folder.path)
        return Trained(Bundle(folder.model), data)

    seed_everything(config.seed, verbose=False)
    built = parser.instantiate(Namespace(model=config.model, trainer=config.trainer))
    task: Task = built.model
    describe(task.trained)  # fail now, not after training, if it cannot be stored
    data.bind(task.input_spec(), config.seed)
    history = {**task.origin, "config": settings, "seed": config.seed, "notice": config.notice}

    def create(path: Path, **more: Any) -> Bundle:
        return Bundle.create(path, task.trained, {**history, **more}, [*task.seen_before, *seen])

    best = KeepBest()
    keepers: list[Callback] = [best]
    if every := task.bundle_every:
        keepers.append(KeepBundles(folder.bundles, every, lambda to, step: create(to, step=step)))
    with warnings.catch_warnings():
        for message in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        trainer = _trainer(config, built.trainer.as_dict(), folder, keepers)
        if trainer.is_global_zero:
            folder.start(parser.dump(config))
        for logger in trainer.loggers:
            logger.log_hyperparams(settings)
        resume = folder.checkpoint if folder.checkpoint.exists() else None
        trainer.fit(task, datamodule=data, ckpt_path=resume, weights_only=True)
        if best.last_step != trainer.global_step:  # it stopped between two validations
            trainer.validate(task, datamodule=data, verbose=False)
    if not trainer.is_global_zero:
        return None
    for logger in trainer.loggers:
        if config.wandb and isinstance(logger, WandbLogger):
            logger.experiment.finish()  # or the next run in this process would join it
    task.load_state_dict({**task.state_dict(), **best.weights})
    return Trained(create(folder.model, chosen=best.figures), data)


def _trainer(
    config: Namespace, options: dict[str, Any], folder: RunFolder, keepers: list[Callback]
) -> Trainer:
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    last = KeepLast(folder.checkpoint, config.checkpoint_every)
    callbacks = [*_listed(options.pop("callbacks")), SeedEachStep(config.seed), *keepers, last]
    if options["enable_progress_bar"] is not False:
        callbacks.append(ProgressBar(console_kwargs={"stderr": True}))
    loggers: list[Logger] = [CSVLogger(folder.path, "logs"), *_listed(options.pop("logger"))]
    if config.wandb:
        loggers.append(
            WandbLogger(folder.path.name, folder.path, id=folder.id, project=config.wandb)
        )
    if options["accelerator"] == "auto" and not torch.cuda.is_available():
        options["accelerator"] = "cpu"  # as `score` does; Apple's GPUs lack float64
    return Trainer(
        **options,
        callbacks=callbacks,
        logger=loggers,
        default_root_dir=folder.path,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, True, False) else [value]
