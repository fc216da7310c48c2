"""A trained model as a folder: its description, weights, calibrations and provenance."""

import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch

from earmark_core.errors import EarmarkError
from earmark_core.files import (
    atomic,
    check_format,
    check_new_folder,
    file_digest,
    read_json,
    to_json,
    write_text,
)
from earmark_metrics.calibration import Calibration, Platt
from earmark_models.component import Component, describe, rebuild
from earmark_models.detector import Detector
from earmark_models.encoders.encoder import Encoder
from earmark_models.provenance import DataSeen, versions
from earmark_models.records import Records
from earmark_models.weights import load_strictly, read_weights, uninitialised, write_weights

Model = TypeVar("Model", bound=Component)

FORMAT_VERSION = 1
MANIFEST = "bundle.json"
_WEIGHTS = "weights.safetensors"
_PROVENANCE = "provenance.json"
_CALIBRATION = "calibration"
_LOADING = threading.RLock()  # the hub's offline switch is the whole process's


class Bundle:
    """Opens a bundle's folder. The model is loaded on first use, on the best device by default."""

    def __init__(self, path: Path | str, device: str | None = None) -> None:
        self.path, self._device = Path(path), device
        if not (self.path / MANIFEST).is_file():
            inside = (self.path / "model" / MANIFEST).is_file()
            advice = f"use {self.path / 'model'}" if inside else "`fit` and `import` make one"
            raise EarmarkError(f"{path} is not a bundle; {advice}")
        self.manifest = read_json(self.path / MANIFEST)
        check_format(self.path, "bundle", self.manifest.get("format"), FORMAT_VERSION)

    @classmethod
    def create(
        cls,
        path: Path | str,
        model: Component,
        provenance: Mapping[str, Any] | None = None,
        seen: Sequence[DataSeen] = (),
    ) -> "Bundle":
        path = Path(path)
        check_new_folder(path)
        with atomic(path) as folder:
            folder.mkdir()
            write_weights(model.state_dict(), folder / _WEIGHTS)
            manifest = {
                "format": FORMAT_VERSION,
                "kind": model.kind,
                "model": describe(model),
                "weights": file_digest(folder / _WEIGHTS),
            }
            history = {**(provenance or {}), "versions": versions(), "data": [*map(asdict, seen)]}
            write_text(folder / MANIFEST, to_json(manifest))
            write_text(folder / _PROVENANCE, to_json(history))
            shutil.copymode(folder / MANIFEST, folder / _WEIGHTS)  # safetensors ignores the umask
        return cls(path)

    @cached_property
    def detector(self) -> Detector:
        return self.model(Detector)

    @cached_property
    def embedder(self) -> Encoder:
        return self.model(Encoder)

    @property
    def kind(self) -> str:
        return str(self.manifest.get("kind"))

    def model(self, expected: type[Model]) -> Model:
        """A fresh copy of the model, in eval mode. It must be an instance of `expected`."""
        if expected is not Component and self.kind != expected.kind:
            raise EarmarkError(f"{self.path} holds no {expected.kind}: its kind is {self.kind}")
        weights = self.path / _WEIGHTS
        state = read_weights(weights)
        try:
            with uninitialised(), _no_hub(self.path):
                model = rebuild(self.manifest["model"], self.path)
        except (TypeError, KeyError) as error:
            raise EarmarkError(f"{self.path / MANIFEST} describes no model: {error}") from None
        if not isinstance(model, expected):
            found = type(model).__name__
            raise EarmarkError(f"{self.path / MANIFEST} describes {found}, not {expected.__name__}")
        load_strictly(model, state, weights)
        if file_digest(weights) != self.manifest.get("weights"):
            raise EarmarkError(f"{weights} is not the file that this bundle was saved with")
        return model.to(choose_device(self._device)).eval()

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return read_json(self.path / _PROVENANCE)

    def records(self, kind: str) -> Records:
        """The things of one kind, such as `calibration`, that were fitted to these weights."""
        return Records(self.path, kind)

    def calibration_names(self) -> list[str]:
        """From the oldest to the newest."""
        return self.records(_CALIBRATION).names()

    def calibration(self, name: str | None = None) -> Calibration | None:
        """The named calibration, or the newest; None if there is none."""
        record = self.records(_CALIBRATION).read(name)
        if record is None:
            return None
        fields = record["calibration"]
        calibration = Calibration(**{**fields, "platt": Platt(**fields["platt"])})
        if calibration.weights != self.manifest["weights"]:
            raise EarmarkError(f"{self.path}: the calibration was fitted to other weights")
        return calibration

    def add_calibration(
        self, calibration: Calibration, seen: DataSeen, name: str | None = None
    ) -> str:
        """Store a calibration under a new name, which is returned."""
        record = {"calibration": asdict(calibration), "data": asdict(seen)}
        return self.records(_CALIBRATION).add(record, name)

    def data_seen(self, calibration: str | None = None) -> list[DataSeen]:
        """The data behind the weights, and behind the calibration in use."""
        record = self.records(_CALIBRATION).read(calibration)
        used = self.provenance["data"] + ([record["data"]] if record else [])
        return [DataSeen(**data) for data in used]


@contextmanager
def _no_hub(bundle: Path) -> Iterator[None]:
    """Whatever class and arguments a manifest names, the hub's client makes no request."""
    from huggingface_hub import constants

    with _LOADING:
        before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
        try:
            yield
        except (OSError, EarmarkError) as error:
            if not any(isinstance(own, OSError) for own in (error, error.__context__)):
                raise
            raise EarmarkError(
                f"{bundle / MANIFEST} describes a model that needs files from elsewhere, and "
                f"loading a bundle never downloads: {error}"
            ) from None
        finally:
            constants.HF_HUB_OFFLINE = before


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError) as error:
        raise EarmarkError(f"cannot use the device {name!r}: {error}") from None
