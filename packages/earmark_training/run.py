"""From a config to a bundle."""

import json
import logging
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import CSVLogger, WandbLogger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from earmark_core.errors import EarmarkError
from earmark_core.urls import redact
from earmark_data.batching import check_shares
from earmark_data.datamodules import ClipDataModule
from earmark_data.parts import Ranks
from earmark_models.bundle import Bundle
from earmark_models.component import describe
from earmark_models.provenance import DataSeen
from earmark_training.callbacks import KeepBest, KeepBundles, ProgressBar, SeedEachStep
from earmark_training.checkpoints import STOPPED, KeepLast, WholeCheckpoints
from earmark_training.config import build_parser, parse
from earmark_training.ranks import build_trainer, lead, listed, meet
from earmark_training.run_folder import RunFolder
from earmark_training.task import Task
from earmark_training.tracking import Tracking

log = logging.getLogger(__name__)

_NEEDLESS_WARNINGS = (
    ".*does not have many workers",
    ".*module.s. in eval mode",  # frozen encoders
    ".*number of training batches",
    ".*resuming from a checkpoint that ended before",  # the data module keeps its place
    ".*`isinstance.treespec, LeafSpec.` is deprecated",
    ".*`srun` command is available",
)


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    data: ClipDataModule
    tracking: Tracking
    wandb: Any = None  # the open run, while the bundle is being finished


def train(
    arguments: Sequence[str],
    finish: Callable[[Trained], object] = lambda trained: None,
    ranks: Ranks | None = None,
) -> Trained | None:
    """Run, resume or find finished what the options of `earmark fit` describe.

    `finish` works on the bundle before it appears. `ranks` are the processes, if they have met
    already. Those other than rank 0 get None.
    """
    run = _Run(arguments)
    with lightning_tamed(), ExitStack() as stack:
        trainer = run.trainer()
        if ranks is None:
            ranks = stack.enter_context(meet(trainer))
        elif ranks.count != trainer.world_size:
            raise EarmarkError("a study's own --devices sets those of its runs")
        lacking = lead(ranks, lambda: run.open(stack))
        if "weights" in lacking:
            run.fit(trainer, ranks)
        if "finish" in lacking:
            lead(ranks, lambda: run.finish(finish))
    return None if ranks.rank else Trained(Bundle(run.folder.model), run.data, run.tracking)


@contextmanager
def lightning_tamed() -> Iterator[None]:
    on_interrupt = signal.getsignal(signal.SIGINT)
    with warnings.catch_warnings():
        for message in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            yield
        except MisconfigurationException as error:
            raise EarmarkError(str(error)) from None
        except SIGTERMException:  # whose status is 0
            raise SystemExit(STOPPED) from None
        except SystemExit as error:
            if not isinstance(error.__context__, KeyboardInterrupt):
                raise
            # Lightning answers Ctrl-C by exiting, and would leave a notebook deaf to the next one.
            signal.signal(signal.SIGINT, on_interrupt)
            raise error.__context__ from None


class _Run:
    """Only rank 0 calls `open` and `finish`, and only it writes to the folder."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.parser = build_parser()
        self.config = config = parse(self.parser, arguments)
        if config.trainer.max_epochs is None and config.trainer.max_steps < 0:
            raise EarmarkError("say how long to train, with --trainer.max_epochs or max_steps")
        self.settings, resolved = (
            redact(json.loads(self.parser.dump(config, format="json", skip_unset=skip)))
            for skip in (True, False)
        )
        self.data: ClipDataModule = self._build("data")
        self.seen = [DataSeen.of(own, "train") for own in self.data.learnt]
        self.seen.append(DataSeen.of(self.data.dev, "dev"))
        fingerprints = [own.fingerprint for own in self.seen]
        self.folder = RunFolder(config.out, self.settings, resolved, fingerprints)
        self.tracking, self.best = Tracking.of(config), KeepBest()
        self.wandb: Any = None

    def _build(self, key: str) -> Any:
        return self.parser.instantiate(Namespace(**{key: self.config[key]}))[key]

    def trainer(self) -> Trainer:
        config, folder, options = self.config, self.folder, self._build("trainer").as_dict()
        callbacks = [*listed(options.pop("callbacks")), SeedEachStep(config.seed), self.best]
        callbacks.append(KeepLast(folder.checkpoint, config.checkpoint_every))
        if options["enable_progress_bar"] is not False:
            callbacks.append(ProgressBar(console_kwargs={"stderr": True}))
        parts = options["accumulate_grad_batches"]
        for key in ("val_check_interval", "limit_train_batches"):  # Lightning counts the parts
            if isinstance(options[key], int):
                options[key] *= parts
        options["logger"] = [CSVLogger(folder.path, "logs"), *listed(options["logger"])]
        trainer = build_trainer(
            **options,
            callbacks=callbacks,
            default_root_dir=folder.path,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
        )
        trainer.strategy.checkpoint_io = WholeCheckpoints()
        check_shares(self.data.batch_size, "clips", trainer.world_size, parts)
        return trainer

    def open(self, stack: ExitStack) -> set[str]:
        """Take the folder until `stack` closes, and tell what it lacks."""
        folder = self.folder
        id = stack.enter_context(folder.claim())
        if folder.model.exists():
            log.info("%s is finished already", folder.path)
            return set()
        self.wandb = stack.enter_context(self.tracking.run(folder.path, id, "fit", self.settings))
        return {"finish"} if folder.draft.exists() else {"weights", "finish"}

    def fit(self, trainer: Trainer, ranks: Ranks) -> None:
        config, folder, data = self.config, self.folder, self.data
        if not all(ranks.gather(folder.path.is_dir())):
            raise EarmarkError(f"{folder.path} must be on storage that all processes share")
        seed_everything(config.seed, verbose=False)
        task: Task = self._build("model")
        describe(task.trained)  # fail now, not after training, if it cannot be stored
        data.bind(task.input_spec(), config.seed)
        history = {**task.origin, "config": self.settings, "seed": config.seed}
        history["notice"] = config.notice

        def create(path: Path, **more: Any) -> None:
            Bundle.create(path, task.trained, {**history, **more}, [*task.seen_before, *self.seen])

        if every := task.bundle_every:
            keeper = KeepBundles(folder.bundles, every, lambda to, step: create(to, step=step))
            trainer.callbacks.insert(0, keeper)  # type: ignore[attr-defined]
        # One node may download or extract for hours longer than another.
        wait = LambdaCallback(setup=lambda *_, **__: ranks.gather(None))
        trainer.callbacks.insert(0, wait)  # type: ignore[attr-defined]
        for logger in trainer.loggers:
            logger.log_hyperparams(self.settings)
        if self.wandb:
            trainer.loggers = [*trainer.loggers, WandbLogger(experiment=self.wandb)]
        resume = lead(ranks, lambda: folder.checkpoint if folder.checkpoint.exists() else None)
        trainer.fit(task, datamodule=data, ckpt_path=resume, weights_only=True)
        if self.best.last_step != trainer.global_step:  # it stopped between two validations
            trainer.validate(task, datamodule=data, verbose=False)
        task.load_state_dict({**task.state_dict(), **self.best.weights})
        lead(ranks, lambda: create(folder.draft, chosen=self.best.figures))

    def finish(self, finish: Callable[[Trained], object]) -> None:
        draft = Trained(Bundle(self.folder.draft), self.data, self.tracking)
        finish(replace(draft, wandb=self.wandb))
        if self.wandb and self.tracking.wandb_model:
            self.wandb.log_artifact(self.folder.draft, f"model-{self.wandb.id}", "model")
        self.folder.draft.rename(self.folder.model)
