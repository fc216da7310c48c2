"""The tracing paper's experiments."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from earmark_core.errors import EarmarkError, some
from earmark_core.urls import is_url, local_path, redact
from earmark_data.dataset import Dataset
from earmark_data.parts import ALONE
from earmark_data.usable import HAS_TEXT
from earmark_models.bundle import Bundle
from earmark_models.component import describe
from earmark_models.provenance import DataSeen
from earmark_models.quality.measures import Measure
from earmark_models.tts.interfaces import Synthesiser, Vocoder
from earmark_studies.recipes import Recipe, check_seeds
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace
from earmark_tracing import figures, report
from earmark_tracing.adapting import Adapter, cached_judge
from earmark_tracing.choosing import NONE_QUALIFIES, checkpoints, choose
from earmark_tracing.conditions import UNCHOSEN, Conditions
from earmark_tracing.generation import SEEDS, Generation, in_workspace
from earmark_tracing.makers import Maker, Model, trained_on
from earmark_tracing.pairs import Level, pairs_job
from earmark_tracing.plan import check_apart, plan_conditions, plan_pairs
from earmark_tracing.quality import Quality, gather_measures
from earmark_tracing.selection import Selection
from earmark_tracing.systems import Systems

_DEV_PAIRS = 100  # they only calibrate an adapted detector


@dataclass(frozen=True)
class Speech:
    """Genuine clips. `dataset` and the list `speakers` are paths, or keys of `paths`."""

    dataset: str
    clips: int | None = None
    speakers: str | None = None
    speaker_count: int | None = None

    def open(self, paths: Mapping[str, str | Path]) -> tuple[Dataset, Selection]:
        listed = local_path(paths.get(self.speakers, self.speakers)) if self.speakers else None
        dataset = Dataset(paths.get(self.dataset, self.dataset))
        return dataset, Selection(self.clips, listed, self.speaker_count)


@dataclass(frozen=True)
class Corpus(Speech):
    """Clips to report on, as in `earmark trace conditions`."""

    join: int = 1


@dataclass(frozen=True)
class Pairs(Speech):
    """Clips to adapt on, as in `earmark trace pairs`."""

    round_trip: int | None = None
    level: Level = None


class TracingStudy(Study):
    """Tunes a synthesiser, chooses a checkpoint on `dev`, traces each detector, and adapts one.

    FT comes from one of `train`, `run` and `tuned`. A model may be a bundle, a class or a folder
    of audio; tuning needs `base` as a bundle.

    Args:
        detectors: Bundles, by name. They take no part in tuning or in the choice.
        corpora: The speech to report on, by name.
        paths: The datasets and speaker lists that `corpora` and `adaptation` name.
        vocoder: Of V, and of the synthesisers.
        other_vocoders: Further ones to compare, by name.
        base: The synthesiser of T.
        train: Tune `base` on this dataset.
        tuning: The recipe for that.
        run: Or take the checkpoints of this finished `earmark fit`.
        tuned: Or take this synthesiser as it is.
        dev: The dataset that chooses the checkpoint, and calibrates adapted detectors.
        dev_clips: At most this many of its clips choose.
        utmos: The bundle of that measure.
        ecapa: The bundle that measures speaker similarity.
        whisper: The model that measures WER.
        measures: Further measures, or others in place of those three.
        adapt: The name of the detector to adapt.
        adaptation: The speech of each adaptation run, by name.
        adaptation_options: Options of `earmark fit` for those runs.
        replay: Clips that the detector should still judge well. They add runs with replay.
        benchmarks: Labelled datasets that show what adaptation retains, by name.
        made: By corpus, folders that `earmark trace conditions` has filled, as on several GPUs.
        seeds: Of generation.
        training_seeds: One adaptation for each.
        published_scores: Rank by `published_score` if a detector has one.
    """

    def __init__(
        self,
        detectors: dict[str, Path] | None = None,
        corpora: dict[str, Corpus] | None = None,
        paths: dict[str, str | Path] | None = None,
        vocoder: Vocoder | Path | None = None,
        other_vocoders: dict[str, Vocoder | Path] | None = None,
        base: Synthesiser | Path | None = None,
        train: str | Path | None = None,
        tuning: Recipe = Recipe("tts/adversarial"),  # noqa: B008
        run: Path | None = None,
        tuned: Synthesiser | Path | None = None,
        dev: str | Path | None = None,
        dev_clips: int | None = None,
        utmos: Path | None = None,
        ecapa: Path | None = None,
        whisper: str | None = None,
        measures: list[Measure] | None = None,
        adapt: str | None = None,
        adaptation: dict[str, Pairs] | None = None,
        adaptation_options: dict[str, Any] | None = None,
        replay: str | Path | None = None,
        benchmarks: dict[str, str | Path] | None = None,
        made: dict[str, Path] | None = None,
        seeds: tuple[int, ...] = SEEDS,
        training_seeds: tuple[int, ...] = (1, 2, 3),
        published_scores: bool = False,
    ) -> None:
        if not (detectors and corpora):
            raise EarmarkError("this study needs --detectors and --corpora")
        if sum(own is not None for own in (train, run, tuned)) > 1:
            raise EarmarkError("give only one of --train, --run and --tuned")
        if any((utmos, ecapa, whisper)) and not all((utmos, ecapa, whisper)):
            raise EarmarkError("give --utmos, --ecapa and --whisper, or set all three to null")
        check_seeds(seeds)
        check_seeds(training_seeds)
        paths, adaptation, self.made = paths or {}, adaptation or {}, made or {}
        _check_paths([*corpora.values(), *adaptation.values()], paths)
        if unknown := self.made.keys() - corpora.keys():
            raise EarmarkError(f"--made names {some(unknown)}, and the corpora are {some(corpora)}")
        for folder in self.made.values():
            Conditions.open(folder)
        self.detectors = {name: Bundle(path) for name, path in detectors.items()}
        if wrong := [name for name, own in self.detectors.items() if own.kind != "detector"]:
            raise EarmarkError(f"{some(wrong)} is no detector")
        self.systems = Systems.open(vocoder, base, tuned, other_vocoders)
        self.measures = gather_measures(utmos, ecapa, whisper, measures or [])
        self.plans = {
            name: plan_conditions(*own.open(paths), own.join) for name, own in corpora.items()
        }
        self.seeds, self.published = seeds, published_scores
        self.train, self.finished, self.tuning = Dataset(train) if train else None, run, tuning
        self.dev = plan_conditions(Dataset(dev), Selection(dev_clips)) if dev else None
        self.adaptation = {name: (own, *own.open(paths)) for name, own in adaptation.items()}
        used = self.systems.learnt_from() + (self._check_tuning() if train or run else [])
        self.adapter = None
        if adaptation:
            if adapt not in self.detectors or not (dev and (train or run or tuned)):
                raise EarmarkError(
                    f"adaptation needs --adapt (one of {some(detectors)}), --dev, "
                    "and one of --train, --run and --tuned"
                )
            legacy = {name: Dataset(path) for name, path in (benchmarks or {}).items()}
            replayed = Dataset(replay) if replay else None
            settings = (training_seeds, adaptation_options or {}, replayed)
            self.adapter = Adapter(adapt, self.detectors[adapt], *settings, legacy, self.published)
            used += self._adapted_on(replayed)
        used += [self.dev.seen("the development set")] if self.dev else []
        self.notices = [n for name, own in self.plans.items() for n in check_apart(own, name, used)]

    def run(self, workspace: Workspace) -> Findings:
        generations = {name: self._generation(workspace, name) for name in self.plans}
        for generation in generations.values():
            generation.check(self.systems)
        systems, choice, notices = self.systems, None, [*self.notices]
        if self.train or self.finished:
            choice, tuned = self._tune_and_choose(workspace)
            systems, notices = replace(systems, tuned=tuned), notices + choice["notices"]
        if choice and choice["step"] is None:
            systems = replace(systems, tuned_name=UNCHOSEN)
            notices.append(
                f"On the development set, {NONE_QUALIFIES}. So there is no FT. The figures under "
                f"{UNCHOSEN}, TG and adaptation use update {max(choice['saved'])}, the "
                "last, and any change in them may come from worse speech."
            )
        corpora = {name: own.all(systems) for name, own in generations.items()}
        results = {"choice": choice, **self._trace(workspace, corpora)}
        notices += results.pop("notices")
        results |= Quality(self.measures, workspace).of_corpora(corpora)
        if self.adapter and systems.tuned:
            pairs = {name: self._pairs(workspace, name, systems.tuned) for name in self.adaptation}
            results["adaptation"], more = self.adapter.run(workspace, pairs, corpora)
            notices += more
        return Findings(report.TITLE, results, report.sections(results), [*dict.fromkeys(notices)])

    def _check_tuning(self) -> list[DataSeen]:
        """Returns the data that tuning learns from."""
        base, vocoder = self.systems.base, self.systems.vocoder
        if not (
            isinstance(base, Model)
            and isinstance(base.given, Bundle)
            and isinstance(vocoder, Model)
            and self.dev
            and self.measures
        ):
            raise EarmarkError("tuning needs the bundle --base, --vocoder, --dev and measures")
        self.base, given = base.given, vocoder.given
        if self.finished:
            return trained_on([*checkpoints(self.finished, self.base).values()][-1])
        assert self.train
        stored = given if isinstance(given, Bundle) else describe(given)
        self.tuned_from = {"model.synthesiser": self.base, "model.vocoder": stored}
        self.tuning.check(self.tuned_from)
        seen = [DataSeen.of(self.train, "train")]
        check_apart(self.dev, "the development set", seen)
        return seen

    def _adapted_on(self, replay: Dataset | None) -> list[DataSeen]:
        """The clips that adaptation will draw, which a folder of audio narrows to its own."""
        tuned, used = self.systems.tuned, [DataSeen.of(replay, "train")] if replay else []
        for name, (_, source, selection) in self.adaptation.items():
            needs = tuned.needs(source.index["id"].to_list()) if tuned else HAS_TEXT
            used.append(plan_pairs(source, selection, needs).seen(f"{name}'s adaptation"))
        return used

    def _tune_and_choose(self, workspace: Workspace) -> tuple[dict[str, Any], Maker]:
        assert self.dev
        run, vocoder = self.finished, self.systems.vocoder
        if run is None:
            assert self.train
            data, options = (self.train, self.dev.source), self.tuned_from | self.tuning.options
            run = workspace.fit("tuning", self.tuning.recipe, *data, options).path.parent
        choice = choose(run, self.base, vocoder, self.dev, self.measures, self.seeds, workspace)
        step = max(choice["saved"]) if choice["step"] is None else choice["step"]
        return choice, Model(checkpoints(run, self.base)[step], None, vocoder)

    def _generation(self, workspace: Workspace, name: str) -> Generation:
        plan = self.plans[name]
        if folder := self.made.get(name):
            return Generation(plan, lambda dataset, _: folder / dataset, self.seeds)
        return Generation(plan, in_workspace(workspace, name), self.seeds)

    def _trace(self, workspace: Workspace, corpora: Mapping[str, Conditions]) -> dict[str, Any]:
        judges = [
            cached_judge(workspace, name, own.path, self.published)
            for name, own in self.detectors.items()
        ]
        return figures.trace(judges, corpora)

    def _pairs(self, workspace: Workspace, name: str, tuned: Maker) -> tuple[Dataset, Dataset]:
        def make(kind: str, source: Dataset, selection: Selection) -> Dataset:
            job = pairs_job(source, tuned, selection, own.round_trip, own.level, self.seeds[0])
            return job.run(in_workspace(workspace, name)(kind, job.key), ALONE)

        assert self.dev
        own, source, selection = self.adaptation[name]
        held_out = Selection(min(_DEV_PAIRS, len(self.dev.segments)))
        return make("pairs", source, selection), make("dev-pairs", self.dev.source, held_out)


def _check_paths(speech: list[Speech], paths: Mapping[str, str | Path]) -> None:
    named = dict.fromkeys(name for own in speech for name in (own.dataset, own.speakers) if name)
    if unknown := [name for name in paths if name not in named]:
        known = some(map(redact, named), 20)
        raise EarmarkError(f"--paths has {some(unknown)}, and the study names {known}")
    if missing := [n for n in named if not (n in paths or is_url(n) or Path(n).exists())]:
        raise EarmarkError(f"cannot find {some(missing, 20)}; say under --paths where each is")
