"""Choosing a tuned checkpoint by the quality of its speech. No detector takes part."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from earmark_core.errors import EarmarkError
from earmark_models.bundle import Bundle
from earmark_models.quality.measures import Measure
from earmark_studies.workspace import Workspace
from earmark_tracing.figures import Figure
from earmark_tracing.generation import Generation, in_workspace
from earmark_tracing.makers import Maker, Model, trained_on
from earmark_tracing.plan import Plan, check_apart
from earmark_tracing.quality import Quality
from earmark_training.run_folder import checkpoint_bundles

NONE_QUALIFIES = "no checkpoint qualifies: each is worse than the base model on some measure"


def checkpoints(run: Path, base: Bundle) -> dict[int, Bundle]:
    """Those of a finished tuning of `base`, by update."""
    found = {step: Bundle(path) for step, path in checkpoint_bundles(run).items()}
    if not found:
        raise EarmarkError(f"{run} holds no checkpoints; give the folder of a tts/adversarial run")
    if not (run / "model").exists():
        raise EarmarkError(f"{run} is not finished; run its `earmark fit` again")
    if any(own.provenance.get("base") != base.manifest["weights"] for own in found.values()):
        raise EarmarkError(f"{run} was not tuned from {base.path}")
    return found


def worse(
    figures: Mapping[str, Figure], base: Mapping[str, Figure], measures: Sequence[Measure]
) -> list[str]:
    """The measures whose mean over seeds is worse than the base model's, by however little."""
    return [
        own.name
        for own in measures
        for change in [figures[own.name]["mean"] - base[own.name]["mean"]]
        if (change < 0 if own.higher_is_better else change > 0)
    ]


def choose(
    run: Path,
    base: Bundle,
    vocoder: Maker | None,
    dev: Plan,
    measures: Sequence[Measure],
    seeds: Sequence[int],
    workspace: Workspace,
    device: str | None = None,
) -> dict[str, Any]:
    """The last checkpoint that is no worse than the base model; `step` is None if there is none.

    It works back from the end, so that checkpoints before the chosen one cost nothing.
    """
    if not measures:
        raise EarmarkError("a choice needs measures: --utmos, --ecapa and --whisper, or your own")
    found = checkpoints(run, base)
    notices = check_apart(dev, "the development set", trained_on(found[max(found)]))
    generation = Generation(dev, in_workspace(workspace, "choice"), seeds)
    quality, prompts = Quality(measures, workspace), generation.prompts()

    def figures(name: str, bundle: Bundle) -> dict[str, Figure]:
        return quality.of(generation.condition(name, Model(bundle, device, vocoder)), prompts)

    reference, tried, chosen = figures("T", base), {}, None
    for step in sorted(found, reverse=True):
        own = figures("FT", found[step])
        tried[step] = {"quality": own, "worse": worse(own, reference, measures)}
        if not tried[step]["worse"]:
            chosen = step
            break
    return {
        "step": chosen,
        "bundle": None if chosen is None else str(found[chosen].path),
        "saved": list(found),
        "segments": len(dev.segments),
        "measures": quality.methods(),
        "base": reference,
        "tried": dict(sorted(tried.items())),
        "notices": notices,
    }
