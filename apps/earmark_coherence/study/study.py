"""The temporal-coherence paper's experiments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import polars as pl

from earmark_coherence.detectors import normalised
from earmark_coherence.domain import Domain
from earmark_coherence.embedding import WindowEmbedder, check_windows, open_embedder
from earmark_coherence.fitting import fit_ensemble, overlap_warnings
from earmark_coherence.inversion import FEWEST_PER_CLASS
from earmark_coherence.measuring import measure
from earmark_coherence.percentile import check_fake_share
from earmark_coherence.study import ablations, beyond, ensemble, features
from earmark_coherence.study.music import music
from earmark_coherence.training import ExpertSettings
from earmark_coherence.tuning import Mixture, Objective, check_expert_count
from earmark_core.errors import EarmarkError, some
from earmark_core.units import Seconds
from earmark_core.urls import Location, as_location
from earmark_data.dataset import Dataset
from earmark_studies.study import Findings, Study
from earmark_studies.workspace import Workspace

_STARTER_NOTICE = (
    "The starter set holds a few minutes of telephone prompts and simple fakes. These figures "
    "show that the method runs, and not how well it works."
)


@dataclass
class Domains:
    """Names of datasets under `data`. A plus joins several, as in `first+second`.

    Args:
        experts: One expert learns from each. The ablations use the first.
        target: Its hold-out tunes the ensemble, and the rest is reported.
        tests: Further domains that are only reported.
        comparison: Where embedders are compared; by default, the first expert's data.
        music_experts: One music expert learns from each.
        music_target: Other music, for those experts and for the percentile rule.
    """

    experts: list[str] = field(default_factory=list)
    target: str = ""
    tests: list[str] = field(default_factory=list)
    comparison: str | None = None
    music_experts: list[str] = field(default_factory=list)
    music_target: str | None = None

    def names(self) -> list[str]:
        speech = [*self.experts, self.target, *self.tests, self.comparison]
        return [*dict.fromkeys(filter(None, [*speech, *self.music_experts, self.music_target]))]


class CoherenceStudy(Study):
    """Every experiment of the temporal-coherence paper, and three that it leaves open.

    Args:
        domains: Which data play which part.
        expert: How each expert is trained.
        data: The folder that holds the datasets.
        starter: Use the starter set, whose domains are `SPLIT` or `SPLIT/ATTACK`.
        embedder: msclap, an embedder's bundle, a LAION CLAP model, or ENCODER:LAYER.
        other_embedders: To compare it with.
        window: In seconds.
        hop: In seconds.
        hold_out: The share of the target that tunes the weights and the threshold.
        objective: What that search maximises.
        weights: A fixed setting, one for each expert, to report beside the searched one.
        threshold: Of that setting.
        music_fake_share: The share of fakes that the percentile rule expects.
        labelled: How many labelled clips the correction of inversion gets.
        device: Such as cpu or cuda:1; by default a GPU if there is one.
    """

    def __init__(
        self,
        domains: Domains,
        expert: ExpertSettings,
        data: str | Path | None = None,
        starter: bool = False,
        embedder: str = "msclap",
        other_embedders: Sequence[str] = (),
        window: Seconds = 2.0,
        hop: Seconds = 1.0,
        hold_out: float = 0.2,
        objective: Objective = "f1",
        weights: list[float] | None = None,
        threshold: float = 0.3,
        music_fake_share: float | None = None,
        labelled: int = 40,
        device: str | None = None,
    ) -> None:
        check_windows(window, hop)
        check_expert_count(len(domains.experts))
        if starter == (data is not None) or not domains.target:
            raise EarmarkError("give --domains.target, and either --data FOLDER or --starter true")
        if domains.music_experts or domains.music_target:
            if music_fake_share is None:
                raise EarmarkError("the percentile rule needs --music_fake_share")
            check_fake_share(music_fake_share)
        if labelled < 2 * FEWEST_PER_CLASS or not (0 < threshold < 1 and 0 < hold_out <= 0.5):
            raise EarmarkError(
                f"labelled must be at least {2 * FEWEST_PER_CLASS}, threshold between 0 and 1, "
                "and hold_out above 0 and up to 0.5"
            )
        self.datasets = _open_all(as_location(data), domains.names()) if data else {}
        self.domains, self.settings, self.objective = domains, expert, objective
        self.embedder, self.other_embedders, self.device = embedder, other_embedders, device
        self.window, self.hop, self.hold_out, self.labelled = window, hop, hold_out, labelled
        self.fake_share, self.given = music_fake_share or 0.0, None
        if weights is not None:
            self.given = Mixture(normalised(weights, len(domains.experts)), threshold)

    def run(self, workspace: Workspace) -> Findings:
        embedders = {
            spec: open_embedder(spec, self.window, self.hop, self.device)
            for spec in (self.embedder, *self.other_embedders)
        }
        roles, embedder = self.domains, embedders[self.embedder]
        load = self._measured if self.datasets else _from_starter(workspace.starter())
        domains = {name: load(name, embedder) for name in roles.names()}
        for domain in domains.values():
            domain.require_both_classes()
        sources, tests, songs = (
            [domains[name] for name in names]
            for names in (roles.experts, roles.tests, roles.music_experts)
        )
        fit = fit_ensemble(
            sources, domains[roles.target], self.settings, self.objective, self.hold_out
        )
        targets, other_songs = [fit.rest, *tests], domains.get(roles.music_target or "")
        notices = [line for t in targets for line in overlap_warnings([*sources, fit.held], t)]
        notices += overlap_warnings(songs, other_songs) if other_songs else []
        notices += [] if self.datasets else [_STARTER_NOTICE]
        parts = {
            "ensemble": ensemble.headline(fit, targets, self.given),
            "static_baseline": ablations.static_baseline(fit, targets),
            "experts": ensemble.experts(fit),
            "size": ensemble.sizes(fit),
            "threshold": ensemble.thresholds(fit),
            "features": features.single_features({**domains, roles.target: fit.rest}),
            "inversion": features.inversions(sources, targets),
            "selection": ablations.selection(fit),
            "adaptation": ablations.adaptation(fit),
        }
        if self.other_embedders:
            name = roles.comparison or roles.experts[0]
            same = {spec: load(name, other).without(fit.held) for spec, other in embedders.items()}
            parts["embedders"] = ablations.embedders(same, self.settings)
        if songs or other_songs:
            parts["music"] = music(songs, other_songs, self.fake_share, self.settings)
        parts["drift"] = beyond.drift(fit, targets)
        parts["correction"] = beyond.inversion(fit, targets, self.labelled)
        parts["routing"] = beyond.routing(fit, targets)
        inputs = {
            "data": [domain.fingerprint() for domain in (*sources, fit.held)],
            "names": roles.experts,
            "embedder": embedder.fingerprint(),
            "settings": {**asdict(self.settings), "objective": self.objective},
        }
        bundle = workspace.step("model", inputs, lambda path: fit.save(path, embedder))
        results = {"bundle": bundle.name, **{name: found for name, (found, _) in parts.items()}}
        sections = [section for _, section in parts.values()]
        return Findings(f"Temporal coherence with {self.embedder}", results, sections, notices)

    def _measured(self, name: str, embedder: WindowEmbedder) -> Domain:
        return measure(name, [self.datasets[part] for part in name.split("+")], embedder)


def _open_all(folder: Location, names: Sequence[str]) -> dict[str, Dataset]:
    parts = list(dict.fromkeys(part for name in names for part in name.split("+")))
    if isinstance(folder, Path) and (missing := [p for p in parts if not (folder / p).is_dir()]):
        raise EarmarkError(f"{folder} lacks these datasets: {some(missing, 20)}")
    return {part: Dataset(folder / part) for part in parts}


def _from_starter(splits: Mapping[str, Dataset]) -> Callable[[str, WindowEmbedder], Domain]:
    def load(name: str, embedder: WindowEmbedder) -> Domain:
        names, _, attack = name.partition("/")
        if unknown := set(names.split("+")) - set(splits):
            raise EarmarkError(f"the starter set has {some(splits)}, and no {some(unknown)}")
        domain = measure(name, [splits[split] for split in names.split("+")], embedder)
        kept = pl.col("attack").str.starts_with(attack).fill_null(True)
        return domain.where(domain.table.select(kept).to_series())

    return load
