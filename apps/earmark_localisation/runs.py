"""Training each arm with each seed, and measuring it."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from earmark_data.feature_cache import FeatureCache
from earmark_data.splicing import GENUINE_SPLICE
from earmark_localisation import figures
from earmark_localisation.arms import FRAME_AUGMENTED, Arm
from earmark_localisation.controls import Cores
from earmark_localisation.materials import Material, Materials, Spliced
from earmark_models.bundle import Bundle, choose_device
from earmark_models.encoders.speech import SpeechEncoder
from earmark_models.probe import Probe
from earmark_studies.spread import over_seeds
from earmark_studies.workspace import Workspace, file_name


@dataclass(frozen=True)
class Runs:
    """`corpora` include `train` and `dev`, and `augmented` has the data of each `Arm.augmented`."""

    workspace: Workspace
    materials: Materials
    corpora: Mapping[str, Material]
    augmented: Mapping[str, Spliced]
    arms: Mapping[str, Arm]
    options: Mapping[str, Any]
    seeds: Sequence[int]

    def encode(self, encoder: str, layers: list[int]) -> None:
        """One pass over the corpora caches every layer that is compared."""

        def encode(receipt: Path) -> None:
            model = SpeechEncoder(encoder, layers).to(choose_device(None))
            for dataset in datasets:
                FeatureCache(dataset, dataset.lasting(Probe.min_duration), model)
            receipt.touch()

        datasets = [self.materials.open(corpus) for corpus in self.corpora.values()]
        self.workspace.step("encoded.txt", {"by": [encoder, layers], "data": datasets}, encode)

    def localisation(self, arm: str, layer: int, corpora: Sequence[str]) -> dict[str, Any]:
        runs = []
        for seed in self.seeds:
            tables, points = self._scored(arm, layer, seed, {n: self.corpora[n] for n in corpora})
            threshold = points[figures.EER_POINT]
            runs.append({name: figures.localisation(t, threshold) for name, t in tables.items()})
        return over_seeds(runs)

    def controls(self, arms: Sequence[str], layer: int, cases: Spliced) -> dict[str, Any]:
        def run(arm: str, seed: int) -> tuple[Cores, dict[str, float]]:
            tables, points = self._scored(arm, layer, seed, {cases.name: cases})
            return Cores.of(tables[cases.name], self.materials.open(cases)), points

        runs = {arm: [run(arm, seed) for seed in self.seeds] for arm in arms}
        matched = None
        if FRAME_AUGMENTED in runs:  # compare all where the paper's remedy puts the false alarms
            matched = statistics.fmean(
                cores.rates(points[figures.EER_POINT])[GENUINE_SPLICE]
                for cores, points in runs[FRAME_AUGMENTED]
            )
        cores, _ = runs[arms[0]][0]
        return {
            "cases": len(cores.sizes),
            "speakers": len(set(cores.speakers)),
            "matched_false_alarms": matched,
            "arms": {
                arm: over_seeds([figures.control_figures(*own, matched) for own in seeds])
                for arm, seeds in runs.items()
            },
            "contrasts": figures.contrasts(runs),
        }

    def _scored(
        self, arm: str, layer: int, seed: int, tests: Mapping[str, Material]
    ) -> tuple[dict[str, pl.DataFrame], dict[str, float]]:
        """One model's tables, dev's included, and its thresholds."""
        aligned = self.arms[arm].needs_alignments
        datasets = {
            name: self.materials.open(material, aligned)
            for name, material in {"dev": self.corpora["dev"], **tests}.items()
        }
        bundle = self._fit(arm, layer, seed)
        tables = {
            name: self.workspace.scores(file_name(arm, seed, name), bundle, data, aligned=aligned)
            for name, data in datasets.items()
        }
        return tables, figures.operating_points(tables["dev"])

    def _fit(self, name: str, layer: int, seed: int) -> Bundle:
        arm, aligned = self.arms[name], self.arms[name].needs_alignments
        options = {**self.options, **({} if arm.own_layer else {"model.encoder.layer": layer})}
        if arm.augmented:
            options["data.augmented"] = self.materials.open(self.augmented[arm.augmented], aligned)
        options |= {**arm.options, "seed": seed}
        train, dev = (self.materials.open(self.corpora[s], aligned) for s in ("train", "dev"))
        return self.workspace.fit(file_name(name, seed), arm.recipe, train, dev, options, aligned)
