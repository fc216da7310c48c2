"""Whether a detector can relearn the tuned synthesiser, and what it then forgets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earmark_data.dataset import Dataset
from earmark_models.bundle import Bundle
from earmark_studies.overlap import check_held_out
from earmark_studies.recipes import Recipe
from earmark_studies.spread import over_seeds
from earmark_studies.workspace import Workspace, file_name
from earmark_tracing.conditions import Conditions
from earmark_tracing.figures import Judge
from earmark_tracing.pairs import GAIN, LEVEL_GAP

PLAIN, REPLAY, UNADAPTED = "adaptation/plain", "adaptation/replay", "none"


def cached_judge(workspace: Workspace, name: str, path: Path, published: bool) -> Judge:
    bundle = Bundle(path)
    return Judge(name, lambda data: workspace.scores(file_name(name), bundle, data), published)


@dataclass(frozen=True)
class Adapter:
    """Adapts one detector by the plain recipe, and with `replay` data by the other too."""

    name: str
    bundle: Bundle
    seeds: Sequence[int]
    options: Mapping[str, Any]
    replay: Dataset | None
    benchmarks: Mapping[str, Dataset]
    published: bool

    def __post_init__(self) -> None:
        for recipe in self._recipes().values():
            recipe.check({"model.bundle": self.bundle})
        for dataset in self.benchmarks.values():
            dataset.require_both_classes("measuring retention")
            if self.replay:
                check_held_out(dataset, self.replay)  # the judges report any lesser overlap

    def run(
        self,
        workspace: Workspace,
        pairs: Mapping[str, tuple[Dataset, Dataset]],
        corpora: Mapping[str, Conditions],
    ) -> tuple[dict[str, Any], list[str]]:
        """The results and notices. `pairs` has each run's training and development data."""
        notices: list[str] = []

        def figures(name: str, path: Path) -> dict[str, Any]:
            judge = cached_judge(workspace, name, path, self.published)
            eers = {
                corpus: {key: own["mean"] for key, own in judge.conditions(corpus, made).items()}
                for corpus, made in corpora.items()
            }
            kept = {key: judge.benchmark(key, own) for key, own in self.benchmarks.items()}
            notices.extend(judge.notices)
            return {"eer": eers, "benchmarks": kept}

        def adapted(name: str, recipe: Recipe, data: tuple[Dataset, Dataset], seed: int) -> Path:
            options = {**recipe.options, "model.bundle": self.bundle, "seed": seed}
            return workspace.fit(file_name(name, seed), recipe.recipe, *data, options).path

        runs = {UNADAPTED: over_seeds([figures(self.name, self.bundle.path)])}
        for corpus, data in pairs.items():
            for kind, recipe in self._recipes().items():
                name = f"{corpus}, {kind}"
                paths = (adapted(name, recipe, data, seed) for seed in self.seeds)
                runs[name] = over_seeds([figures(f"{self.name} ({name})", own) for own in paths])
        data_sizes = {corpus: _about(train) for corpus, (train, _) in pairs.items()}
        results = {"detector": self.name, "seeds": self.seeds, "data": data_sizes, "runs": runs}
        return results, notices

    def _recipes(self) -> dict[str, Recipe]:
        recipes = {"plain": Recipe(PLAIN, dict(self.options))}
        if self.replay:
            recipes["replay"] = Recipe(REPLAY, {**self.options, "data.augmented": self.replay})
        return recipes


def _about(pairs: Dataset) -> dict[str, float]:
    return {
        "pairs": len(pairs) // 2,
        "speakers": pairs.index["speaker"].drop_nulls().n_unique(),
        **{key: float(pairs.info(0).extra[key] or 0) for key in (LEVEL_GAP, GAIN)},
    }
