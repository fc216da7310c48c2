"""The options of `earmark fit`. Constructor signatures are the only schema."""

from collections.abc import Sequence
from pathlib import Path

from jsonargparse import ArgumentError, ArgumentParser, Namespace
from jsonargparse.typing import PositiveInt
from lightning import Trainer

from earmark_core.errors import EarmarkError
from earmark_core.shipped import find_config, shipped_names
from earmark_core.urls import redact
from earmark_data.datamodules import ClipDataModule
from earmark_training.task import Task
from earmark_training.tracking import Tracking

# Each of these would break the choice on dev, the sharing out of clips, or the saving of a model.
_FIXED = {
    *("barebones", "default_root_dir", "enable_checkpointing", "fast_dev_run", "overfit_batches"),
    *("limit_val_batches", "limit_test_batches", "limit_predict_batches"),
    *("num_sanity_val_steps", "use_distributed_sampler", "model_registry"),
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="earmark fit",
        description="Train a model and leave it in OUT/model. A detector's checkpoint and "
        "thresholds are chosen on dev. Run the same command again to resume.",
        exit_on_error=False,
    )
    recipes = ", ".join(shipped_names("recipe", "trainer"))
    parser.add_argument("--config", action="config", help=f"a YAML file, or one of: {recipes}")
    parser.add_argument("--out", type=Path, required=True, help="the run's folder")
    parser.add_argument("--seed", type=int, default=1)
    Tracking.add_options(parser)
    parser.add_argument("--notice", type=str | None, help="shown with the model's verdicts")
    parser.add_argument(
        "--checkpoint_every", type=PositiveInt, default=500, help="steps; and after each epoch"
    )
    parser.add_subclass_arguments(Task, "model", required=True)
    parser.add_subclass_arguments(ClipDataModule, "data", required=True)
    parser.add_class_arguments(Trainer, "trainer", skip=set(_FIXED), instantiate=False)
    parser.set_defaults({"trainer.enable_model_summary": False, "trainer.log_every_n_steps": 10})
    parser.set_defaults({"trainer.sync_batchnorm": True})
    return parser


def parse(parser: ArgumentParser, arguments: Sequence[str]) -> Namespace:
    """Apply configs and options in order, so that later ones win."""
    words = [part for word in arguments for part in _split_config(word)]
    for position, word in enumerate(words[:-1]):
        if word == "--config":
            words[position + 1] = str(find_config(words[position + 1], "recipe", "trainer"))
    try:
        return parser.parse_args(words)
    except ArgumentError as error:
        raise EarmarkError(redact(str(error))) from None


def _split_config(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--config=") else [word]
