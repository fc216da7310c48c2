"""The whole tracing loop in small, from the starter set and with no download."""

from dataclasses import replace
from typing import Any

from earmark_data.dataset import Dataset
from earmark_data.views import filter_dataset
from earmark_models.tts.interfaces import Vocoder
from earmark_studies.recipes import Recipe
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace
from earmark_tracing.generation import SEEDS
from earmark_tracing.stand_ins import DynamicsGap, SpectrumGap
from earmark_tracing.study import Corpus, Pairs, TracingStudy

_TINY = (
    "These models are tiny, and learnt from a few minutes of speech. The synthesiser babbles and "
    "says no words, and the quality measures are weight-free stand-ins. The figures show how the "
    "method works, and say nothing about real systems."
)


class StarterStudy(Study):
    """Trains a synthesiser and a detector, and then runs the tracing study on them.

    Args:
        pretraining: The recipe of the base synthesiser.
        tuning: The recipe that tunes it.
        detector: The recipe of the detector, which learns the starter set's other attacks.
        vocoder: Of V, and of the synthesiser.
        other_vocoders: Further ones to compare, by name.
        adaptation_options: Options of `earmark fit` for adaptation.
        clips: At most this many genuine clips from each split.
        seeds: Of generation.
        training_seeds: One adaptation for each.
    """

    def __init__(
        self,
        pretraining: Recipe,
        tuning: Recipe,
        detector: Recipe,
        vocoder: Vocoder,
        other_vocoders: dict[str, Vocoder] | None = None,
        adaptation_options: dict[str, Any] | None = None,
        clips: int | None = None,
        seeds: tuple[int, ...] = SEEDS,
        training_seeds: tuple[int, ...] = (1, 2, 3),
    ) -> None:
        for recipe in (pretraining, tuning, detector):
            recipe.check({})
        self.recipes, self.clips = {"base": pretraining, "detector": detector}, clips
        self.settings: dict[str, Any] = {
            "tuning": tuning,
            "vocoder": vocoder,
            "other_vocoders": other_vocoders,
            "adaptation_options": adaptation_options,
            "seeds": seeds,
            "training_seeds": training_seeds,
        }

    def run(self, workspace: Workspace) -> Findings:
        data = workspace.starter()
        known = {split: _without_griffin_lim(workspace, split, own) for split, own in data.items()}
        base, detector = (
            workspace.fit(name, own.recipe, clips["train"], clips["dev"], own.options).path
            for (name, own), clips in zip(self.recipes.items(), (data, known), strict=True)
        )
        train, dev, test = (str(data[split].path) for split in ("train", "dev", "eval"))
        findings = TracingStudy(
            {"tiny": detector},
            {"starter eval": Corpus(test, self.clips)},
            base=base,
            train=train,
            dev=dev,
            dev_clips=self.clips,
            measures=[SpectrumGap(), DynamicsGap()],
            adapt="tiny",
            adaptation={"starter train": Pairs(train, self.clips, level="match")},
            replay=str(known["train"].path),
            benchmarks={"LPC vocoder and Piper": str(known["eval"].path)},
            **self.settings,
        ).run(workspace)
        return replace(findings, notices=[_TINY, *findings.notices])


def _without_griffin_lim(workspace: Workspace, split: str, dataset: Dataset) -> Dataset:
    """A detector that knew the synthesiser's vocoder would have nothing left to learn."""
    out = workspace.place(f"data/known-{split}", {"dataset": dataset})
    condition = "attack!=griffin-lim,griffin-lim-partial"
    return Dataset(out) if out.exists() else filter_dataset(dataset, [condition], out)
