"""The plainest study: recipes against each other, over several seeds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from earmark_core.errors import EarmarkError
from earmark_core.options import as_arguments
from earmark_data.dataset import Dataset
from earmark_evaluation.report.blocks import Section, Table
from earmark_metrics.summary import summarise
from earmark_studies.overlap import check_held_out
from earmark_studies.spread import over_seeds, plus_minus
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace, file_name

_FIGURES = {
    "eer": "EER",
    "min_dcf": "minDCF x 100",
    "false_alarm_rate": "False alarms",
    "miss_rate": "Misses",
    "frame_eer": "Frame EER at 20 ms",
}


@dataclass(frozen=True)
class Recipe:
    """A config of `earmark fit`, and options such as `model.lr` that change it."""

    recipe: str
    options: dict[str, Any] = field(default_factory=dict)

    def check(self, shared: Mapping[str, Any]) -> None:
        """Refuse a misspelt key now, and not when its turn comes."""
        from earmark_training.config import build_parser, parse

        places = dict.fromkeys(("data.train", "data.dev", "out"), "-")
        parse(
            build_parser(),
            as_arguments({"config": self.recipe, **shared, **self.options, **places}),
        )


def check_seeds(seeds: tuple[int, ...]) -> None:
    if not seeds or len(set(seeds)) < len(seeds):
        raise EarmarkError(f"give one or more different seeds, not {list(seeds)}")


class RecipeStudy(Study):
    """Trains each arm with each seed, and evaluates it on each test set.

    Args:
        arms: The recipes, by name.
        train: The dataset to learn from.
        dev: The dataset that chooses checkpoints and thresholds.
        tests: The datasets to report on, by name.
        seeds: One run of each arm for each.
        options: Options of `earmark fit` for all arms.
    """

    def __init__(
        self,
        arms: dict[str, Recipe],
        train: str | Path,
        dev: str | Path,
        tests: dict[str, str | Path],
        seeds: tuple[int, ...] = (1, 2, 3),
        options: dict[str, Any] | None = None,
    ) -> None:
        check_seeds(seeds)
        self.arms, self.seeds, self.options = arms, seeds, options or {}
        self.train, self.dev = Dataset(train), Dataset(dev)
        self.tests = {name: Dataset(path) for name, path in tests.items()}
        self.notices = [
            n for test in self.tests.values() for n in check_held_out(test, self.dev, self.train)
        ]
        for arm in arms.values():
            arm.check(self.options)

    def run(self, workspace: Workspace) -> Findings:
        def figures(name: str, seed: int) -> dict[str, Any]:
            arm, run = self.arms[name], file_name(name, seed)
            options = {**self.options, **arm.options, "seed": seed}
            bundle, found = workspace.fit(run, arm.recipe, self.train, self.dev, options), {}
            for test, dataset in self.tests.items():
                table = workspace.scores(file_name(run, test), bundle, dataset)
                summary = summarise(table, [], draws=0)
                found[test] = {key: getattr(summary, key) for key in _FIGURES}
            return found

        arms = {
            name: over_seeds([figures(name, seed) for seed in self.seeds]) for name in self.arms
        }
        tables = [
            Table(
                f"{test}: percent, as mean ± sample SD over {len(self.seeds)} seeds.",
                ("Arm", *_FIGURES.values()),
                [(name, *map(plus_minus, own[test].values())) for name, own in arms.items()],
            )
            for test in self.tests
        ]
        return Findings(
            "Recipes compared", {"arms": arms}, [Section("Results", tables)], self.notices
        )
