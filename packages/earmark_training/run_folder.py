"""A run's folder, which a later command may resume but never mix with another run."""

import json
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from earmark_core.errors import EarmarkError, some
from earmark_core.files import check_new_folder, to_json, write_text

_BUNDLES = "checkpoints"
# These change where or how fast a run goes, but not its result.
_FREE = (
    *("out", "wandb", "checkpoint_every"),
    *("trainer.logger", "trainer.enable_progress_bar", "trainer.accelerator"),
    *("data.init_args.train", "data.init_args.dev", "data.init_args.augmented"),  # fingerprinted
    *("data.init_args.num_workers", "data.init_args.cache"),
)


class RunFolder:
    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path, self.model, self.checkpoint = path, path / "model", path / "last.ckpt"
        self.bundles = path / _BUNDLES
        self._record = path / "run.json"
        self._settings = {k: v for k, v in _flat(settings) if not k.startswith(_FREE)}
        self.id = uuid.uuid4().hex[:12]
        if not self._record.is_file():
            check_new_folder(path)
        elif self.model.exists() or self.checkpoint.exists() or self.bundles.exists():
            earlier = json.loads(self._record.read_bytes())
            self.id, before, now = earlier["id"], earlier["settings"], self._settings
            if changed := [key for key in now if key in before and before[key] != now[key]]:
                raise EarmarkError(
                    f"{path} holds a run that differs in {some(changed)}; choose another --out"
                )

    def start(self, config: str) -> None:
        self.path.mkdir(exist_ok=True)
        write_text(self._record, to_json({"id": self.id, "settings": self._settings}))
        write_text(self.path / "config.yaml", config)


def checkpoint_bundles(run: Path) -> dict[int, Path]:
    """The bundles that a run left on its way, by step, in order."""
    found = (run / _BUNDLES).glob("step-*")
    return dict(sorted((int(path.name.removeprefix("step-")), path) for path in found))


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
