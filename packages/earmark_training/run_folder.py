"""A run's folder, which a later command may resume but never mix with another run."""

import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from earmark_core.errors import EarmarkError, some
from earmark_core.files import digest, read_json, to_json, work_folder, write_text
from earmark_core.urls import local_path
from earmark_models.bundle import MANIFEST, Bundle
from earmark_training.tracking import Tracking

_BUNDLES, _RECORD = "checkpoints", "run.json"
# These change where or how fast a run goes, but not what it learns from.
_FREE = (
    *("out", "checkpoint_every", *asdict(Tracking())),
    *("trainer.logger", "trainer.profiler", "trainer.enable_progress_bar", "trainer.accelerator"),
    *("trainer.devices", "trainer.num_nodes", "trainer.strategy", "trainer.sync_batchnorm"),
    *("data.init_args.train", "data.init_args.dev", "data.init_args.augmented"),  # fingerprinted
    *("data.init_args.num_workers", "data.init_args.cache"),
)


class RunFolder:
    """`draft` is the bundle until it is calibrated, so that `model` is always complete."""

    def __init__(
        self,
        path: Path,
        settings: Mapping[str, Any],
        resolved: Mapping[str, Any],
        datasets: list[Any],
    ) -> None:
        """`resolved` also holds the unset options, or setting one would go unnoticed."""
        self.path, self.checkpoint = local_path(path), path / "last.ckpt"
        self.model, self.draft, self.bundles = path / "model", path / "draft", path / _BUNDLES
        self._config = resolved
        known = {**settings, "datasets": datasets, "contents": bundles_named(settings["model"])}
        pairs = (*_flat(resolved), *_flat(known))
        self._settings = {k: v for k, v in pairs if not _within(k, _FREE)}

    @contextmanager
    def claim(self) -> Iterator[str]:
        """Keep other runs out, and yield this one's id. A finished run is only read."""
        if self.model.exists() and (self.path / _RECORD).exists():
            yield self._id()
            return
        with work_folder(self.path, _RECORD):
            id = self._id()
            write_text(self.path / _RECORD, to_json({"id": id, "settings": self._settings}))
            write_text(self.path / "config.yaml", yaml.safe_dump(self._config, sort_keys=False))
            yield id

    def _id(self) -> str:
        """Other settings start a new run only where the earlier one left nothing to lose."""
        if (self.path / _RECORD).stat().st_size:
            earlier = read_json(self.path / _RECORD)
            if not {"id", "settings"} <= earlier.keys():
                raise EarmarkError(f"{self.path / _RECORD} is not the record of a run")
            if not (changed := _changed(earlier["settings"], self._settings)):
                return str(earlier["id"])
            if any(own.exists() for own in (self.model, self.draft, self.checkpoint, self.bundles)):
                named = some(key.replace("contents.", "the bundle at model.") for key in changed)
                raise EarmarkError(
                    f"{self.path} holds a run that differs in {named}; choose another --out"
                )
        return uuid.uuid4().hex[:12]


def bundles_named(settings: Mapping[str, Any]) -> dict[str, str]:
    """A hash of each bundle whose folder is among the settings, by its key."""
    return {
        key: digest(Bundle(value).manifest)
        for key, value in _flat(settings)
        # Unlike `Path.is_file`, this takes text that is too long for a path.
        if isinstance(value, str | Path) and os.path.isfile(Path(value, MANIFEST))  # noqa: PTH113
    }


def checkpoint_bundles(run: Path) -> dict[int, Path]:
    """The bundles that a run left on its way, by step, in order."""
    found = (run / _BUNDLES).glob("step-*")
    return dict(sorted((int(path.name.removeprefix("step-")), path) for path in found))


def _changed(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """An option that only one side knows came with another release, and is no change."""
    differing = [key for key in now if key in before and before[key] != now[key]]
    # On one side a plain value such as None, and on the other a class with its arguments.
    return differing + [
        key
        for one, other in ((before, now), (now, before))
        for key in one
        if key not in other and any(_within(own, [key]) for own in other)
    ]


def _within(key: str, names: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
