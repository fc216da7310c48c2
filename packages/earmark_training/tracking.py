"""Weights & Biases, which hears nothing unless the user passed --wandb."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser, Namespace

from earmark_core.errors import EarmarkError

# The command line, the console and git's remotes may hold tokens. The system monitor may ask a
# cloud's metadata service.
_PRIVATE: dict[str, Any] = {
    **dict.fromkeys(("x_disable_meta", "x_disable_machine_info", "x_disable_stats"), True),
    **{"console": "off", "disable_git": True, "save_code": False, "x_save_requirements": False},
}


@dataclass(frozen=True)
class Tracking:
    """The fields are the options of `fit` and `study`."""

    wandb: str | None = None
    wandb_group: str | None = None
    wandb_audio: bool = True
    wandb_model: bool = True

    @staticmethod
    def add_options(parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--wandb", type=str | None, nargs="?", const="earmark", help="also log to this project")
        add("--wandb_group", type=str | None, help="by default a study's runs share one")
        add("--wandb_audio", type=bool, default=True, help="with --wandb, send a few clips")
        add("--wandb_model", type=bool, default=True, help="with --wandb, send the bundle")

    @classmethod
    def of(cls, config: Namespace) -> "Tracking":
        return cls(**{field.name: config[field.name] for field in fields(cls)})

    @contextmanager
    def run(self, folder: Path, id: str, job: str, config: Mapping[str, Any]) -> Iterator[Any]:
        """The wandb run with this id, new or resumed; None without --wandb."""
        if not self.wandb:
            yield None
            return
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        try:
            run = wandb.init(
                project=self.wandb,
                group=self.wandb_group,
                job_type=job,
                name=folder.resolve().name,
                id=id,
                dir=folder,
                config=dict(config),
                resume="allow",
                reinit="create_new",  # and leave any run of the caller's alone
                settings=wandb.Settings(**_PRIVATE),
            )
        except wandb.Error as error:
            raise EarmarkError(
                f"wandb did not start ({error}); run `wandb login`, or set WANDB_MODE=offline"
            ) from None
        run.define_metric("*", step_metric="trainer/global_step")
        try:
            yield run
        except BaseException:
            run.finish(exit_code=1)
            raise
        run.finish()
