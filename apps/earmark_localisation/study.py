"""The partial-spoof paper's experiments."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from earmark_core.errors import EarmarkError, some
from earmark_data.dataset import Dataset
from earmark_data.splicing import EVALUATION_FADES, TRAINING_FADES
from earmark_localisation import figures, report
from earmark_localisation.arms import ARMS, HARD, Arm
from earmark_localisation.materials import Material, Materials, Spliced
from earmark_localisation.runs import Runs
from earmark_metrics.score_table import read_scores
from earmark_studies.overlap import check_held_out
from earmark_studies.recipes import check_seeds
from earmark_studies.spread import over_seeds
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace, file_name

_SPLITS = ("train", "dev", "test")
_STARTER_NOTICE = "These models are a demonstration, trained on a few minutes of simple fakes."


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
        self.copies = dict(zip(_SPLITS, copies, strict=True)) if splice else {}
        self.cases, self.mosaics, self.aligner, self.seeds = cases, mosaics, aligner, seeds

    def run(self, workspace: Workspace) -> Findings:
        given, notices = self.given, []
        if len(given) < len(_SPLITS):
            data, notices = workspace.starter(), [_STARTER_NOTICE]
            given = {"train": data["train"], "dev": data["dev"], "test": data["eval"], **given}
        for test in filter(None, [given["test"], *self.transfer.values(), self.follow_up]):
            notices += check_held_out(test, given["train"], given["dev"])
        runs, corpora = self._runs(workspace, given), ["dev", "test", *self.transfer]
        runs.encode(self.encoder, self.layers)
        layers = {layer: runs.localisation(HARD, layer, corpora) for layer in self.layers}
        best = min(layers, key=lambda layer: layers[layer]["dev"]["frame_eer"]["mean"])
        control = best if self.control_layer is None else self.control_layer
        results = {
            "seeds": self.seeds,
            "layer": best,
            "control_layer": control,
            "layers": {f"layer {layer}": own for layer, own in layers.items()},
            "external": self.external,
            **{
                key: {arm: runs.localisation(arm, layer, ["test"]) for arm in self.tables[key]}
                for key, layer in (("anchors", best), ("localisation", control))
            },
            "controls": self._controls(runs, control, given["test"]),
        }
        return Findings(report.TITLE, results, report.sections(results), [*dict.fromkeys(notices)])

    def _runs(self, workspace: Workspace, given: Mapping[str, Dataset]) -> Runs:
        corpora: dict[str, Material] = {**given, **self.transfer}
        for split, count in self.copies.items():
            corpora[split] = Spliced(split, "corpus", given[split], count)
        augmented = {
            "cases": Spliced("train-cases", "cases", given["train"], self.cases[0], TRAINING_FADES),
            "mosaics": Spliced("train-mosaics", "mosaics", given["train"], self.mosaics),
        }
        materials = Materials(workspace, self.aligner)
        return Runs(workspace, materials, corpora, augmented, self.arms, self.options, self.seeds)

    def _controls(self, runs: Runs, layer: int, test: Dataset) -> dict[str, Any]:
        every, found = self.tables["controls"], {}
        unaligned = [arm for arm in every if not self.arms[arm].needs_alignments]
        for name, source, count, arms in (
            ("test", test, self.cases[1], every),
            ("the follow-up", self.follow_up, self.cases[2], unaligned),
        ):
            if source and arms:
                cases = Spliced(file_name(name, "cases"), "cases", source, count, EVALUATION_FADES)
                found[name] = runs.controls(arms, layer, cases)
        return found


def _external(path: Path) -> dict[str, Any]:
    table = read_scores(path)
    if "frame_threshold" not in table.columns:
        raise EarmarkError(f"{path} has no locked threshold; import it with --dev-frames")
    return over_seeds([figures.localisation(table, table["frame_threshold"][0])])
