"""A study's folder, in which each step is done once."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import yaml

from earmark_audio.channels import Channel
from earmark_core.files import atomic, digest, file_digest
from earmark_core.options import as_arguments
from earmark_core.shipped import find_config
from earmark_core.tables import read_parquet
from earmark_core.urls import redact
from earmark_data.alignments import SIDECAR
from earmark_data.dataset import Dataset
from earmark_data.feature_cache import FeatureCache
from earmark_data.parts import ALONE, Ranks
from earmark_data.starter_set import prepare_starter
from earmark_evaluation.inputs import Inputs
from earmark_evaluation.scoring import score_inputs
from earmark_metrics.score_table import write_scores
from earmark_models.bundle import Bundle
from earmark_models.probe import Probe
from earmark_training.run_folder import bundles_named

log = logging.getLogger(__name__)


class Workspace:
    """A step's result is named by a hash of its inputs, so a changed setting never meets a stale
    result and never overwrites one. `records` holds the hashes of every step of this run.
    """

    def __init__(
        self, folder: Path, ranks: Ranks = ALONE, fit_options: Mapping[str, Any] | None = None
    ) -> None:
        """`fit_options` say where runs train and log. The other `ranks` wait in `serve`."""
        self.folder, self._ranks, self._fit_options = folder, ranks, fit_options or {}
        self.records: dict[str, dict[str, Any]] = {}

    def place(self, name: str, inputs: Mapping[str, Any]) -> Path:
        """Where a step's result goes. `name`, such as `scores/dev.parquet`, keeps its suffix."""
        plain, described = self.folder / name, identity(inputs)
        path = plain.with_name(f"{plain.stem}-{digest(described)[:12]}{plain.suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        self.records[path.relative_to(self.folder).as_posix()] = {"inputs": described}
        return path

    def step(self, name: str, inputs: Mapping[str, Any], make: Callable[[Path], object]) -> Path:
        """The file or folder that `make` writes, unless an earlier run wrote it."""
        path = self.place(name, inputs)
        if not path.exists():
            log.info("making %s", path)
            with atomic(path) as whole, TemporaryDirectory(".partial", ".", path.parent) as scratch:
                make(Path(scratch, path.name))  # some writers go by the suffix
                Path(scratch, path.name).replace(whole)
        if path.is_file():
            self.records[path.relative_to(self.folder).as_posix()]["sha256"] = file_digest(path)
        return path

    def table(
        self, name: str, inputs: Mapping[str, Any], make: Callable[[], pl.DataFrame]
    ) -> pl.DataFrame:
        path = self.step(f"{name}.parquet", inputs, lambda out: write_scores(make(), out))
        return read_parquet(path)[0]

    def starter(self) -> dict[str, Dataset]:
        return prepare_starter(self.folder / "starter")

    def fit(
        self,
        name: str,
        recipe: str,
        train: Dataset,
        dev: Dataset,
        options: Mapping[str, Any],
        aligned: bool = False,
    ) -> Bundle:
        """Train and calibrate on the study's devices. A run that was stopped resumes.

        Set `aligned` if the model reads alignments, so that new ones make a new run.
        """
        if isinstance(augmented := options.get("data.augmented"), str | Path):
            options = {**options, "data.augmented": Dataset(augmented)}
        config = find_config(recipe, "recipe")
        inputs: dict[str, Any] = {"recipe": file_digest(config), **options}
        if bundles := bundles_named({"recipe": yaml.safe_load(config.read_bytes()), **options}):
            inputs["bundles"] = bundles
        inputs |= _alignments(aligned, train, dev, *options.values())
        out = self.place(f"runs/{name}", {**inputs, "train": train, "dev": dev})
        found = Bundle(out / "model") if (out / "model").exists() else None
        if not found or (found.kind == "detector" and not found.calibration_names()):
            from earmark_evaluation.fitting import fit_bundle

            log.info("training %s", out)
            given = {"config": recipe, "trainer.devices": 1, **options, **self._fit_options}
            arguments = as_arguments({**given, "data.train": train, "data.dev": dev, "out": out})
            self._ranks.gather(arguments)
            fit_bundle(arguments, self._ranks)
        return Bundle(out / "model")

    def scores(
        self,
        name: str,
        bundle: Bundle,
        dataset: Dataset,
        channel: Channel | None = None,
        aligned: bool = False,
    ) -> pl.DataFrame:
        """A probe's features are cached, so that other arms and seeds need no encoder."""

        def score() -> pl.DataFrame:
            probe, features = bundle.detector, None
            if isinstance(probe, Probe) and channel is None:
                features = FeatureCache(dataset, dataset.lasting(probe.min_duration), probe.encoder)
            return score_inputs(bundle, Inputs(dataset), channel, features=features)

        inputs = {"bundle": bundle, "calibration": bundle.calibration(), "dataset": dataset}
        inputs |= _alignments(aligned, dataset)
        return self.table(f"scores/{name}", {**inputs, "channel": channel}, score)


def serve(ranks: Ranks) -> None:
    """On the ranks beyond 0: take part in each run that the study trains, until it sends None."""
    from earmark_evaluation.fitting import fit_bundle

    while arguments := ranks.gather(None)[0]:
        fit_bundle(arguments, ranks)


def _alignments(wanted: bool, *values: Any) -> dict[str, Any]:
    sidecars = [value.path / SIDECAR for value in values if isinstance(value, Dataset)]
    return {"alignments": [*map(file_digest, sidecars)]} if wanted else {}


def file_name(*parts: object) -> str:
    """Names from a config, as one harmless part of a path."""
    return re.sub(r"\W+", "-", " ".join(map(str, parts))).strip("-")[:100]


def identity(value: Any) -> Any:
    """A value as JSON, with datasets and bundles known by their contents and not their place."""
    if isinstance(value, Dataset):
        return digest(value.fingerprint, value.index.select("speaker", "attack").rows())
    if isinstance(value, Bundle):
        return digest(value.manifest)
    if isinstance(value, Mapping):
        return {str(key): identity(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [identity(item) for item in value]
    return value if value is None or isinstance(value, int | float) else redact(str(value))
