"""The commands of `earmark trace` as functions.

A model is a bundle, a folder of audio named by id, a class path, a mapping with `class_path` and
`init_args`, or an instance.
"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmark.api import PathLike, open_bundle, open_dataset
from earmark_core.errors import EarmarkError
from earmark_core.files import check_new_file, check_new_folder, work_folder

if TYPE_CHECKING:
    from earmark_data.dataset import Dataset
    from earmark_models.bundle import Bundle
    from earmark_models.quality.measures import Measure
    from earmark_tracing.conditions import Conditions
    from earmark_tracing.pairs import Level
    from earmark_tracing.selection import Selection
    from earmark_tracing.systems import Spec

log = logging.getLogger(__name__)

_SEEDS = (1234, 42, 913)


def pairs(
    source: PathLike | Dataset,
    out: PathLike,
    synthesiser: Spec | None = None,
    vocoder: Spec | None = None,
    clips: int | None = None,
    speakers: PathLike | None = None,
    speaker_count: int | None = None,
    round_trip: int | None = None,
    level: Level = None,
    seed: int = 1234,
    rate: int = 16_000,
    device: str | None = None,
    distributed: bool = False,
) -> Dataset:
    """Genuine clips, each grouped with the synthesiser's version of it, or else the vocoder's."""
    from earmark_data.parts import join_ranks
    from earmark_tracing.pairs import pairs_job
    from earmark_tracing.systems import Systems

    dataset, selection = open_dataset(source), _selection(clips, speakers, speaker_count)
    with join_ranks(distributed) as ranks:
        systems = Systems.open(vocoder, synthesiser, device=ranks.device(device))
        if not (maker := systems.base or systems.vocoder):
            raise EarmarkError("give --synthesiser, --vocoder or both")
        job = pairs_job(dataset, maker, selection, round_trip, level, seed, rate)
        return job.run(Path(out), ranks)


def conditions(
    source: PathLike | Dataset,
    out: PathLike,
    vocoder: Spec | None = None,
    base: Spec | None = None,
    tuned: Spec | None = None,
    other_vocoders: Mapping[str, Spec] | None = None,
    clips: int | None = None,
    speakers: PathLike | None = None,
    speaker_count: int | None = None,
    join: int = 1,
    seeds: Sequence[int] = _SEEDS,
    rate: int = 16_000,
    device: str | None = None,
    distributed: bool = False,
) -> Conditions:
    """A dataset in `out` for each condition that these models allow. Later calls can add more."""
    from earmark_data.parts import join_ranks
    from earmark_tracing.conditions import GENUINE
    from earmark_tracing.generation import Generation
    from earmark_tracing.plan import check_apart, plan_conditions
    from earmark_tracing.systems import Systems

    folder = Path(out)
    if not any((folder / name).exists() for name in (GENUINE, f"{GENUINE}.parts")):
        check_new_folder(folder)
    plan = plan_conditions(open_dataset(source), _selection(clips, speakers, speaker_count), join)
    with join_ranks(distributed) as ranks:
        systems = Systems.open(vocoder, base, tuned, other_vocoders, ranks.device(device))
        for notice in dict.fromkeys(check_apart(plan, "the source", systems.learnt_from())):
            log.warning("%s", notice)
        generation = Generation(plan, lambda name, _: folder / name, seeds, rate, ranks)
        generation.genuine()
        if ranks.rank == 0:
            generation.write_requests(folder / "requests.jsonl")
        return generation.all(systems)


def table(
    corpora: Mapping[str, PathLike],
    detectors: Mapping[str, PathLike | Bundle],
    utmos: PathLike | None = None,
    ecapa: PathLike | None = None,
    whisper: str | None = None,
    measures: Sequence[Measure | str] = (),
    published_scores: bool = False,
    report: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """EERs, steps and quality for folders of conditions. Both mappings are by name."""
    from earmark_evaluation.inputs import Inputs
    from earmark_evaluation.report.page import write_page
    from earmark_evaluation.scoring import score_inputs
    from earmark_tracing.conditions import Conditions
    from earmark_tracing.figures import Judge, trace
    from earmark_tracing.quality import Quality
    from earmark_tracing.report import TITLE, sections

    def judge(name: str, bundle: Bundle) -> Judge:
        return Judge(name, lambda data: score_inputs(bundle, Inputs(data)), published_scores)

    if report:
        check_new_file(Path(report), overwrite)
    opened = {name: Conditions.open(Path(folder)) for name, folder in corpora.items()}
    judges = [judge(name, open_bundle(own, device)) for name, own in detectors.items()]
    quality = Quality(_measures(utmos, ecapa, whisper, measures, device)).of_corpora(opened)
    found = {**trace(judges, opened), **quality}
    if report:
        write_page(Path(report), TITLE, sections(found), found["notices"])
    return found


def choose(
    tuning: PathLike,
    dev: PathLike | Dataset,
    out: PathLike,
    base: PathLike | Bundle,
    vocoder: Spec,
    utmos: PathLike | None = None,
    ecapa: PathLike | None = None,
    whisper: str | None = None,
    measures: Sequence[Measure | str] = (),
    clips: int | None = None,
    speakers: PathLike | None = None,
    speaker_count: int | None = None,
    seeds: Sequence[int] = _SEEDS,
    device: str | None = None,
) -> dict[str, Any]:
    """The choice among a run's checkpoints. `step` and `bundle` are None if none qualifies."""
    from earmark_studies.workspace import Workspace
    from earmark_tracing import choosing
    from earmark_tracing.plan import plan_conditions
    from earmark_tracing.systems import open_vocoder

    plan = plan_conditions(open_dataset(dev), _selection(clips, speakers, speaker_count))
    models = open_bundle(base), open_vocoder(vocoder, device)
    used, folder = _measures(utmos, ecapa, whisper, measures, device), Path(out)
    with work_folder(folder, ".earmark-choice"):
        return choosing.choose(Path(tuning), *models, plan, used, seeds, Workspace(folder), device)


def _measures(
    utmos: PathLike | None,
    ecapa: PathLike | None,
    whisper: str | None,
    others: Sequence[Measure | str],
    device: str | None,
) -> list[Measure]:
    from earmark_models.quality.measures import Measure
    from earmark_tracing.quality import gather_measures
    from earmark_tracing.systems import build

    own = [build(m, Measure, what="measure") if isinstance(m, str) else m for m in others]
    first, second = (None if path is None else Path(path) for path in (utmos, ecapa))
    return gather_measures(first, second, whisper, own, device)


def _selection(clips: int | None, speakers: PathLike | None, count: int | None) -> Selection:
    from earmark_tracing.selection import Selection

    return Selection(clips, None if speakers is None else Path(speakers), count)
