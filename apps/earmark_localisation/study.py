"""The partial-spoof paper's experiments."""

import statistics
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from earmark_core.errors import EarmarkError, some
from earmark_data.dataset import Dataset
from earmark_data.feature_cache import FeatureCache
from earmark_data.splicing import EVALUATION_FADES, GENUINE_SPLICE, TRAINING_FADES
from earmark_localisation import figures, report
from earmark_localisation.arms import ARMS, FRAME_AUGMENTED, HARD, Arm
from earmark_localisation.controls import Cores
from earmark_localisation.materials import Spliced, aligned
from earmark_metrics.score_table import read_scores
from earmark_models.bundle import Bundle, choose_device
from earmark_models.encoders.speech import SpeechEncoder
from earmark_models.probe import Probe
from earmark_studies.overlap import check_held_out
from earmark_studies.recipes import check_seeds
from earmark_studies.spread import over_seeds
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace, file_name

_SPLITS = ("train", "dev", "test")
_DEMONSTRATION = "These models are a demonstration, trained on a few minutes of simple fakes."


class PartialSpoofStudy(Study):
    """Chooses the layer, checkpoints and thresholds on `dev`, and reports on all else.

    Args:
        encoder: A Hugging Face model id or a local folder.
        layers: Those that are compared, with hard frame targets.
        anchor_arms: Arms that run at the best of those layers.
        localisation_arms: Arms that run at `control_layer`.
        control_arms: Arms that run at `control_layer`, and meet the splice controls.
        train: The dataset to learn from.
        dev: The dataset that chooses.
        test: The dataset that is reported on, and that gives the control cases.
        starter: Use the starter set for those three if not given.
        splice: Those three hold whole fakes, so first build a partial-spoof corpus from each.
        copies: If so, the partial fakes for each genuine clip of train, dev and test.
        transfer: Further test sets for the layer comparison, by name.
        follow_up: Another corpus to build control cases from, for the arms that need no alignment.
        external: Other systems' tables from `earmark import-frames`, by system and then by corpus.
        control_layer: By default the best on dev.
        cases: The control cases of train, test and the follow-up.
        mosaics: Copies of each training clip, for the arms that train on mosaics.
        arms: Further arms, by name.
        options: Options of `earmark fit` for all arms.
        aligner: For datasets that have no alignments yet; see `earmark align`.
        seeds: One run of each arm for each.
    """

    def __init__(
        self,
        encoder: str,
        layers: list[int],
        anchor_arms: list[str],
        localisation_arms: list[str],
        control_arms: list[str],
        train: str | Path | None = None,
        dev: str | Path | None = None,
        test: str | Path | None = None,
        starter: bool = False,
        splice: bool = False,
        copies: tuple[int, int, int] = (1, 2, 2),
        transfer: dict[str, str | Path] | None = None,
        follow_up: str | Path | None = None,
        external: dict[str, dict[str, Path]] | None = None,
        control_layer: int | None = None,
        cases: tuple[int, int, int] = (2000, 500, 200),
        mosaics: int = 1,
        arms: dict[str, Arm] | None = None,
        options: dict[str, Any] | None = None,
        aligner: str = "auto",
        seeds: tuple[int, ...] = (1, 2, 3),
    ) -> None:
        if not (starter or (train and dev and test)) or not layers:
            raise EarmarkError("this study needs --train, --dev, --test and at least one layer")
        check_seeds(seeds)
        self.arms = {**ARMS, **(arms or {})}
        self.tables = {
            "anchors": anchor_arms,
            "localisation": localisation_arms,
            "controls": control_arms,
        }
        used = {HARD, *anchor_arms, *localisation_arms, *control_arms}
        if unknown := used - self.arms.keys():
            raise EarmarkError(f"no arm is called {some(unknown)}; there are {some(self.arms, 50)}")
        self.options = {"model.encoder.name": encoder, **(options or {})}
        for name in (arms or {}).keys() & used | {HARD}:
            self.arms[name].check(self.options)
        paths = zip(_SPLITS, (train, dev, test), strict=True)
        self.given = {split: Dataset(path) for split, path in paths if path}
        self.transfer = {name: Dataset(path) for name, path in (transfer or {}).items()}
        if self.transfer.keys() & _SPLITS:
            raise EarmarkError(f"a transfer corpus cannot be called {some(_SPLITS)}")
        self.follow_up = Dataset(follow_up) if follow_up else None
        self.external = {
            system: {corpus: _external(path) for corpus, path in tables.items()}
            for system, tables in (external or {}).items()
        }
        self.encoder, self.layers, self.control_layer = encoder, layers, control_layer
        self.copies = dict(zip(_SPLITS, copies, strict=True)) if splice else None
        self.cases, self.mosaics, self.aligner, self.seeds = cases, mosaics, aligner, seeds

    def run(self, workspace: Workspace) -> Findings:
        self.workspace, notices = workspace, []
        if len(self.given) < len(_SPLITS):
            data, notices = workspace.starter(), [_DEMONSTRATION]
            self.given = {
                "train": data["train"],
                "dev": data["dev"],
                "test": data["eval"],
                **self.given,
            }
        for test in (self.given["test"], *self.transfer.values()):
            notices += check_held_out(test, self.given["train"], self.given["dev"])
        corpora = ["dev", "test", *self.transfer]
        self._encode_all_layers(["train", *corpora])
        layers = {layer: self._localised(HARD, layer, corpora) for layer in self.layers}
        best = min(layers, key=lambda layer: layers[layer]["dev"]["frame_eer"]["mean"])
        control = best if self.control_layer is None else self.control_layer
        results = {
            "seeds": self.seeds,
            "layer": best,
            "control_layer": control,
            "layers": {f"layer {layer}": own for layer, own in layers.items()},
            "external": self.external,
            **{
                table: {arm: self._localised(arm, layer, corpora[:2]) for arm in self.tables[table]}
                for table, layer in (("anchors", best), ("localisation", control))
            },
            "controls": self._all_controls(control),
        }
        return Findings("Partial-spoof localisation", results, report.sections(results), notices)

    def _corpus(self, name: str, aligner: str | None = None) -> Dataset:
        if self.copies and name in self.copies:
            return Spliced(name, "corpus", self.given[name], self.copies[name]).open(
                self.workspace, aligner
            )
        return aligned({**self.given, **self.transfer}[name], aligner)

    def _encode_all_layers(self, corpora: Sequence[str]) -> None:
        """One pass gives every layer that is compared."""

        def encode(receipt: Path) -> None:
            for dataset in datasets:
                FeatureCache(dataset, dataset.lasting(Probe.min_duration), self._all_layers)
            receipt.touch()

        datasets = [self._corpus(name) for name in corpora]
        self.workspace.step(
            "encoded.txt", {"by": [self.encoder, self.layers], "data": datasets}, encode
        )

    @cached_property
    def _all_layers(self) -> SpeechEncoder:
        return SpeechEncoder(self.encoder, self.layers).to(choose_device(None))

    def _aligner(self, arm: str) -> str | None:
        return self.aligner if self.arms[arm].needs_alignments else None

    def _fit(self, name: str, layer: int, seed: int) -> Bundle:
        arm, aligner, source = self.arms[name], self._aligner(name), self.given["train"]
        options = {**self.options, **({} if arm.own_layer else {"model.encoder.layer": layer})}
        if arm.augmented:
            count, fades = (
                (self.cases[0], TRAINING_FADES) if arm.augmented == "cases" else (self.mosaics, ())
            )
            spliced = Spliced(f"train-{arm.augmented}", arm.augmented, source, count, fades)
            options["data.augmented"] = spliced.open(self.workspace, aligner)
        train, dev = (self._corpus(split, aligner) for split in _SPLITS[:2])
        return self.workspace.fit(
            file_name(name, seed),
            arm.recipe,
            train,
            dev,
            {**options, **arm.options, "seed": seed},
            aligned=bool(aligner),
        )

    def _scored(
        self, arm: str, layer: int, seed: int, datasets: dict[str, Dataset]
    ) -> tuple[dict[str, pl.DataFrame], dict[str, float]]:
        """One model's tables, dev's included, and its thresholds."""
        bundle, every = self._fit(arm, layer, seed), {"dev": self._corpus("dev"), **datasets}
        tables = {
            name: self.workspace.scores(
                file_name(arm, seed, name), bundle, dataset, aligned=bool(self._aligner(arm))
            )
            for name, dataset in every.items()
        }
        return tables, figures.operating_points(tables["dev"])

    def _localised(self, arm: str, layer: int, corpora: Sequence[str]) -> dict[str, Any]:
        datasets, runs = {name: self._corpus(name, self._aligner(arm)) for name in corpora}, []
        for seed in self.seeds:
            tables, points = self._scored(arm, layer, seed, datasets)
            runs.append(
                {n: figures.localisation(t, points[figures.EER_POINT]) for n, t in tables.items()}
            )
        return over_seeds(runs)

    def _all_controls(self, layer: int) -> dict[str, Any]:
        arms = self.tables["controls"]
        sources = {
            "test": (self.given["test"], self.cases[1], arms),
            "the follow-up": (
                self.follow_up,
                self.cases[2],
                [a for a in arms if not self._aligner(a)],
            ),
        }
        return {
            name: self._controls(
                Spliced(file_name(name, "cases"), "cases", source, count, EVALUATION_FADES),
                own,
                layer,
            )
            for name, (source, count, own) in sources.items()
            if source and own
        }

    def _controls(self, spliced: Spliced, arms: Sequence[str], layer: int) -> dict[str, Any]:
        def run(arm: str, seed: int) -> tuple[Cores, dict[str, float]]:
            cases = spliced.open(self.workspace, self._aligner(arm))
            tables, points = self._scored(arm, layer, seed, {spliced.name: cases})
            return Cores.of(tables[spliced.name], cases), points

        runs = {arm: [run(arm, seed) for seed in self.seeds] for arm in arms}
        matched = None
        if FRAME_AUGMENTED in runs:  # compare all where the paper's remedy puts the false alarms
            rates = (
                c.rates(p[figures.EER_POINT])[GENUINE_SPLICE] for c, p in runs[FRAME_AUGMENTED]
            )
            matched = statistics.fmean(rates)
        cases = runs[arms[0]][0][0]
        return {
            "cases": len(cases.sizes),
            "speakers": len(set(cases.speakers)),
            "matched_false_alarms": matched,
            "arms": {
                arm: over_seeds([figures.control_figures(*own, matched) for own in seeds])
                for arm, seeds in runs.items()
            },
            "contrasts": figures.contrasts(runs),
        }


def _external(path: Path) -> dict[str, Any]:
    table = read_scores(path)
    if "frame_threshold" not in table.columns:
        raise EarmarkError(f"{path} has no locked threshold; import it with --dev-frames")
    return over_seeds([figures.localisation(table, table["frame_threshold"][0])])
