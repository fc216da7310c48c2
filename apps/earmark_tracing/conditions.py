"""The conditions R, V, T, FT and TG: one dataset each, for the same sources and transcripts."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from earmark_core.errors import EarmarkError
from earmark_core.files import digest, write_text
from earmark_core.units import Waveform
from earmark_data.dataset import Dataset, splits_in
from earmark_data.parts import ALONE, Ranks
from earmark_models.bundle import Bundle
from earmark_models.provenance import DataSeen
from earmark_studies.recipes import check_seeds
from earmark_studies.workspace import Workspace, file_name
from earmark_tracing.makers import (
    PAPER_RATE,
    Maker,
    Model,
    Spec,
    open_synthesiser,
    open_vocoder,
    trained_on,
)
from earmark_tracing.plan import Plan, Segment
from earmark_tracing.storing import (
    DETECTOR_RATE,
    Job,
    Rendered,
    Together,
    amplify,
    check_bandwidth,
    decibels,
    describe,
    generate,
)

SEEDS = (1234, 42, 913)
GENUINE, PROMPTS = "genuine", "prompts"
ORDER = ("R", "V", "T", "TG", "FT")
OTHER_VOCODER = "V-"
UNCHOSEN = "FT-unchosen"  # in place of FT, if its checkpoint failed the quality criterion
_SEED = ".seed-"
_CONDITION = re.compile(rf"({'|'.join(ORDER)}|{UNCHOSEN}|{OTHER_VOCODER}[\w-]+)(?:\.seed-(-?\d+))?")
_LENGTHS = "lengths"  # an extra column: the samples of each joined utterance

Place = Callable[[str, str], Path]  # from a dataset's name and key
Runs = dict[int | None, Dataset]  # by seed


@dataclass(frozen=True)
class Conditions:
    """Only `genuine` and `prompts` are bona fide. Every dataset has the segments in one order."""

    genuine: Dataset
    prompts: Dataset | None
    made: dict[str, Runs]

    @classmethod
    def open(cls, folder: Path) -> "Conditions":
        found = {path.name: path for path in splits_in(folder)}
        if GENUINE not in found:
            raise EarmarkError(
                f"{folder} holds no conditions; `earmark trace conditions` makes them"
            )
        genuine, made = Dataset(found[GENUINE]), dict[str, Runs]()
        for name, path in found.items():
            if match := _CONDITION.fullmatch(name):
                seed = int(match[2]) if match[2] else None
                dataset = made.setdefault(match[1], {})[seed] = Dataset(path)
                if not dataset.index["group"].equals(genuine.index["group"]):
                    raise EarmarkError(f"{path} does not hold the segments of {genuine.path}")
        return cls(genuine, Dataset(found[PROMPTS]) if PROMPTS in found else None, made)

    def ordered(self) -> dict[str, Runs]:
        def place(name: str) -> int:
            return ORDER.index(name.partition("-")[0])

        return {name: self.made[name] for name in sorted(self.made, key=place)}


@dataclass(frozen=True)
class Systems:
    """`others` are further vocoders, by name, to compare with the synthesisers' own."""

    vocoder: Maker | None = None
    base: Maker | None = None
    tuned: Maker | None = None
    others: Mapping[str, Maker] = field(default_factory=dict)
    tuned_name: str = "FT"

    @classmethod
    def open(
        cls,
        vocoder: Spec | None = None,
        base: Spec | None = None,
        tuned: Spec | None = None,
        others: Mapping[str, Spec] | None = None,
        device: str | None = None,
    ) -> "Systems":
        if bad := [name for name in others or {} if not re.fullmatch(r"[\w-]+", name)]:
            raise EarmarkError(f"name a vocoder with letters, digits and dashes, not {bad[0]!r}")
        own = None if vocoder is None else open_vocoder(vocoder, device)
        speakers = (None if s is None else open_synthesiser(s, device, own) for s in (base, tuned))
        more = {name: open_vocoder(spec, device) for name, spec in (others or {}).items()}
        return cls(own, next(speakers), next(speakers), more)

    def by_condition(self) -> dict[str, Maker]:
        rate = self.vocoder.model.sample_rate if isinstance(self.vocoder, Model) else PAPER_RATE
        others = {OTHER_VOCODER + name: maker for name, maker in self.others.items()}
        every = {"R": Maker(rate), "V": self.vocoder, **others, "T": self.base}
        every[self.tuned_name] = self.tuned
        return {name: maker for name, maker in every.items() if maker}

    def learnt_from(self) -> list[DataSeen]:
        """As far as their bundles tell."""
        given = [own.given for own in self.by_condition().values() if isinstance(own, Model)]
        return [data for own in given if isinstance(own, Bundle) for data in trained_on(own)]


@dataclass(frozen=True)
class Generation:
    """Makes each dataset once, where `place` says."""

    plan: Plan
    place: Place
    seeds: Sequence[int] = SEEDS
    rate: int = DETECTOR_RATE
    ranks: Ranks = ALONE

    def __post_init__(self) -> None:
        check_seeds(tuple(self.seeds))
        check_bandwidth(self.rate, self.plan.source.path, min(self.plan.utterances["sample_rate"]))

    def check(self, systems: Systems) -> None:
        """Refuse now what would otherwise fail after hours."""
        for maker in systems.by_condition().values():
            for seed in maker.runs(self.seeds):
                maker.key(self.plan, seed)
                check_bandwidth(self.rate, maker.name, maker.rate(self.plan, seed))

    def all(self, systems: Systems) -> Conditions:
        self.check(systems)
        genuine, prompts = self.genuine(), self.prompts()
        made = {name: self.condition(name, own) for name, own in systems.by_condition().items()}
        if "T" in made and systems.tuned:
            base, tuned = made["T"], made[systems.tuned_name]
            made["TG"] = {
                seed: self._matched(
                    base.get(seed) or base[None], tuned.get(seed) or tuned[None], seed
                )
                for seed in (base if None in tuned else tuned)
            }
        return Conditions(genuine, prompts, made)

    def genuine(self) -> Dataset:
        return self._dataset(GENUINE, None, "", lambda own: self._source(own.utterances))

    def prompts(self) -> Dataset | None:
        if self.plan.segments[0].prompt is None:
            return None
        return self._dataset(PROMPTS, None, "", lambda own: self._source([own.prompt or 0]))

    def condition(self, name: str, maker: Maker) -> Runs:
        def run(seed: int | None) -> Dataset:
            def render(segment: Segment) -> list[Waveform]:
                return generate(maker, self.plan, segment, seed, [self.rate])

            return self._dataset(name, seed, maker.key(self.plan, seed), render)

        return {seed: run(seed) for seed in maker.runs(self.seeds)}

    def write_requests(self, path: Path) -> None:
        """What a program outside Earmark needs to fill a folder with generated audio."""
        index, lines = self.plan.source.index, []
        for segment in self.plan.segments:
            prompt = {} if segment.prompt is None else index.row(segment.prompt, named=True)
            for name, text in index[list(segment.utterances), ["id", "text"]].rows():
                about = {"prompt": prompt.get("id"), "prompt_text": prompt.get("text")}
                lines.append(json.dumps({"id": name, "text": text, **about}) + "\n")
        write_text(path, "".join(lines))

    def _source(self, positions: Sequence[int]) -> list[Waveform]:
        return [clip.audio for clip in self.plan.source.clips(positions, self.rate)]

    def _matched(self, base: Dataset, tuned: Dataset, seed: int | None) -> Dataset:
        """TG: each utterance of T at the RMS of its counterpart in FT."""
        places = {own.id: number for number, own in enumerate(self.plan.segments)}

        def render(segment: Segment) -> list[Waveform]:
            both = (_utterances(own, places[segment.id]) for own in (base, tuned))
            return [
                amplify(own, decibels(model) - decibels(own), segment.id)
                for own, model in zip(*both, strict=True)
            ]

        return self._dataset("TG", seed, digest(base.fingerprint, tuned.fingerprint), render)

    def _dataset(
        self, name: str, seed: int | None, key: str, render: Callable[[Segment], list[Waveform]]
    ) -> Dataset:
        attack = None if name in (GENUINE, PROMPTS) else name
        full = name if seed is None else f"{name}{_SEED}{seed}"

        def finish(rendered: Rendered) -> Iterator[Together]:
            for segment, parts in rendered():
                about = {_LENGTHS: " ".join(str(len(own)) for own in parts)}
                if name == PROMPTS:
                    segment = self._as_prompt(segment)
                yield [(describe(segment, full, attack, **about), np.concatenate(parts))]

        job = Job(self.plan, digest(self.plan.key, full, key, self.rate), self.rate, render, finish)
        return job.run(self.place(full, job.key), self.ranks)

    def _as_prompt(self, segment: Segment) -> Segment:
        text = self.plan.source.index["text"][segment.prompt or 0]
        return replace(segment, text=text)


def in_workspace(workspace: Workspace, folder: str) -> Place:
    return lambda name, key: workspace.place(f"data/{file_name(folder)}/{name}", {"key": key})


def _utterances(dataset: Dataset, position: int) -> list[Waveform]:
    clip = dataset.clip(position)
    lengths = [int(length) for length in str(clip.info.extra[_LENGTHS]).split()]
    return np.split(clip.audio, np.cumsum(lengths[:-1], dtype=int))
