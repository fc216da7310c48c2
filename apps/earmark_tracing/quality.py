"""Quality measures on whole conditions."""

import json
from collections.abc import Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from earmark_core.errors import EarmarkError, some
from earmark_core.files import write_text
from earmark_data.dataset import Dataset
from earmark_models.bundle import Bundle
from earmark_models.quality.measures import Item, Measure, SpeakerSimilarity, Utmos, WordErrorRate
from earmark_studies.spread import over_seeds
from earmark_studies.workspace import Workspace, file_name, identity
from earmark_tracing.conditions import GENUINE, Conditions, Runs
from earmark_tracing.figures import Figure


def gather_measures(
    utmos: Path | None,
    ecapa: Path | None,
    whisper: str | None,
    others: Sequence[Measure] = (),
    device: str | None = None,
) -> list[Measure]:
    measures: list[Measure] = [
        *([Utmos(Bundle(utmos).path, device)] if utmos else []),
        *([SpeakerSimilarity(Bundle(ecapa).path, device)] if ecapa else []),
        *([WordErrorRate(whisper, device)] if whisper else []),
        *others,
    ]
    if len({own.name for own in measures}) < len(measures):
        raise EarmarkError(f"two measures have one name: {some(own.name for own in measures)}")
    return measures


class Quality:
    """With a workspace, each figure is computed once."""

    def __init__(self, measures: Sequence[Measure], workspace: Workspace | None = None) -> None:
        self.measures, self.workspace = measures, workspace
        self._identities = {own.name: _identity(own) for own in measures}

    def methods(self) -> dict[str, dict[str, Any]]:
        return {
            own.name: {"method": own.method, "higher_is_better": own.higher_is_better}
            for own in self.measures
        }

    def of_corpora(self, corpora: Mapping[str, Conditions]) -> dict[str, Any]:
        """The part of a tracing's results that is about quality; empty with no measures."""
        if not self.measures:
            return {}
        quality = {name: self._of_conditions(own) for name, own in corpora.items()}
        return {"measures": self.methods(), "quality": quality}

    def _of_conditions(self, conditions: Conditions) -> dict[str, dict[str, Figure]]:
        """R and TG only resample or scale other audio, and are left out."""
        every: dict[str, Runs] = {GENUINE: {None: conditions.genuine}, **conditions.ordered()}
        return {
            name: self.of(runs, conditions.prompts)
            for name, runs in every.items()
            if name not in ("R", "TG")
        }

    def of(self, runs: Runs, prompts: Dataset | None) -> dict[str, Figure]:
        """Each measure's corpus-level figures, over the seeds."""
        if prompts is None:
            raise EarmarkError("quality measures need prompts, and so a source with speakers")
        return {
            own.name: over_seeds([self._figure(own, clips, prompts) for clips in runs.values()])
            for own in self.measures
        }

    def _figure(self, measure: Measure, clips: Dataset, prompts: Dataset) -> float:
        def compute() -> float:
            items = [
                Item(c.audio, c.sample_rate, p.audio, p.sample_rate, c.info.text or "", c.info.id)
                for c, p in zip(clips, prompts, strict=True)
            ]
            if not isfinite(figure := float(measure.measure(items))):
                raise EarmarkError(f"{measure.name} is {figure} on {clips.path}")
            return figure

        if self.workspace is None:
            return compute()
        inputs = {"measure": self._identities[measure.name], "clips": clips, "prompts": prompts}
        path = self.workspace.step(
            f"quality/{file_name(measure.name)}.json",
            {**inputs, "made_from": clips.info(0).extra},
            lambda out: write_text(out, json.dumps(compute())),
        )
        return json.loads(path.read_bytes())


def _identity(measure: Measure) -> dict[str, Any]:
    plain = str | int | float | Path | tuple | list | dict
    settings = {k: v for k, v in vars(measure).items() if isinstance(v, plain) and k != "device"}
    if isinstance(measure, Utmos | SpeakerSimilarity):
        settings["bundle"] = Bundle(measure.bundle).manifest["weights"]
    return identity({**settings, "class": str(type(measure)), "method": measure.method})
