"""The commands of `earmark trace` as functions.

A model is a bundle, a folder of audio named by id, a class path, a mapping with `class_path` and
`init_args`, or an instance.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.api import PathLike, open_dataset
from earmark_core.errors import EarmarkError

if TYPE_CHECKING:
    from earmark_data.dataset import Dataset
    from earmark_tracing.conditions import Conditions
    from earmark_tracing.makers import Spec
    from earmark_tracing.pairs import Level
    from earmark_tracing.plan import Selection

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
    from earmark_tracing.conditions import Systems
    from earmark_tracing.pairs import pairs_job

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
    from earmark_core.files import check_new_folder
    from earmark_data.parts import join_ranks
    from earmark_tracing.conditions import GENUINE, Generation, Systems
    from earmark_tracing.plan import plan_conditions

    folder = Path(out)
    if not any((folder / name).exists() for name in (GENUINE, f"{GENUINE}.parts")):
        check_new_folder(folder)
    plan = plan_conditions(open_dataset(source), _selection(clips, speakers, speaker_count), join)
    with join_ranks(distributed) as ranks:
        systems = Systems.open(vocoder, base, tuned, other_vocoders, ranks.device(device))
        generation = Generation(plan, lambda name, _: folder / name, seeds, rate, ranks)
        generation.genuine()
        if ranks.rank == 0:
            generation.write_requests(folder / "requests.jsonl")
        return generation.all(systems)


def _selection(clips: int | None, speakers: PathLike | None, count: int | None) -> Selection:
    from earmark_tracing.plan import Selection

    return Selection(clips, None if speakers is None else Path(speakers), count)
