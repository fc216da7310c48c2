"""From domains to a tuned ensemble and its bundle."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import polars as pl

from earmark_coherence.bundling import save_tuned
from earmark_coherence.detectors import probabilities
from earmark_coherence.domain import Domain
from earmark_coherence.embedding import WindowEmbedder
from earmark_coherence.expert import Expert
from earmark_coherence.splitting import hold_out
from earmark_coherence.statistics import Floats
from earmark_coherence.training import ExpertSettings, Trained, train_expert
from earmark_coherence.tuning import Mixture, Objective, search_mixture
from earmark_core.errors import EarmarkError, some
from earmark_models.bundle import Bundle

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    """`held` chose the mixture. Only `rest`, the remainder of that target, is ever reported."""

    sources: Sequence[Domain]
    trained: Sequence[Trained]
    held: Domain
    rest: Domain
    mixture: Mixture
    settings: ExpertSettings
    objective: Objective

    @property
    def experts(self) -> list[Expert]:
        return [trained.expert for trained in self.trained]

    def probability(self, domain: Domain) -> Floats:
        return probabilities(self.experts, domain.features) @ self.mixture.weights

    def threshold_for(self, held: Floats) -> float:
        """The best one for another method, from its probabilities on the hold-out."""
        return search_mixture(held[:, None], self.held.is_spoof, self.objective).threshold

    def save(self, out: Path, embedder: WindowEmbedder) -> Bundle:
        history = {"config": {**asdict(self.settings), "objective": self.objective}}
        seen = [source.seen("train") for source in self.sources]
        return save_tuned(out, embedder, self.experts, self.mixture, self.held, history, seen)


def fit_ensemble(
    sources: Sequence[Domain],
    target: Domain,
    settings: ExpertSettings,
    objective: Objective = "balanced",
    share: float = 0.2,
) -> Fit:
    """An expert for each source, and the mixture that does best on a hold-out of the target."""
    for warning in overlap_warnings(sources, target):
        log.warning("%s", warning)
    for source in sources:
        if source.table.select(pl.coalesce("speaker", "song", "group").is_null().all()).item():
            log.warning("%s names no speakers or songs, so its folds may share them", source.name)
    held, rest = hold_out(target, share, settings.seed)
    trained = [train_expert(source, settings) for source in sources]
    each = probabilities([own.expert for own in trained], held.features)
    mixture = search_mixture(each, held.is_spoof, objective)
    return Fit(sources, trained, held, rest, mixture, settings, objective)


def overlap_warnings(used: Sequence[Domain], target: Domain) -> list[str]:
    """Shared speakers or songs get a warning, and shared clips are refused."""
    found = []
    for source in used:
        same, speakers, songs = (
            target.scored.filter(pl.col(column).is_in(source.scored[column].drop_nulls().to_list()))
            for column in ("digest", "speaker", "song")
        )
        if len(same):
            raise EarmarkError(
                f"{len(same)} clip(s) of {target.name} are also in {source.name}, which the "
                f"ensemble is fitted to: {some(same['id'])}"
            )
        if count := max(len(speakers), len(songs)):
            found.append(
                f"{count} clip(s) of {target.name} share a speaker or song with {source.name}, so "
                "its figures are optimistic."
            )
    return found
