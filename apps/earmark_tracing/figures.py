"""Error rates by condition, and what the differences between conditions say."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from earmark_core.labels import Label
from earmark_data.dataset import Dataset
from earmark_metrics.eer import Trials
from earmark_metrics.official import PUBLISHED_SCORE
from earmark_studies.spread import over_seeds
from earmark_tracing.conditions import UNCHOSEN, Conditions
from earmark_tracing.storing import TURNED_DOWN

_ROUNDING = 1e-9

Figure = dict[str, Any]  # as `over_seeds` gives it


class Judge:
    """One detector's EERs. Higher always means spoof, so an EER can pass 50%.

    Args:
        published: Rank by the bona fide output alone, as papers do, if the detector has one.
    """

    def __init__(
        self, name: str, score: Callable[[Dataset], pl.DataFrame], published: bool = False
    ) -> None:
        self.name, self.score, self.published = name, score, published
        self.notices: list[str] = []

    def conditions(self, corpus: str, conditions: Conditions) -> dict[str, Figure]:
        """Each condition against the genuine clips, over the generation seeds."""
        genuine = self._table(corpus, conditions.genuine)
        self._note_overlap(corpus, genuine)
        return {
            name: over_seeds(
                [self._eer(genuine, self._table(f"{corpus} {name}", own)) for own in runs.values()]
            )
            for name, runs in conditions.ordered().items()
        }

    def benchmark(self, name: str, dataset: Dataset) -> float | None:
        table = self._table(name, dataset)
        self._note_overlap(name, table)
        return self._eer(*(table.filter(label=own) for own in (Label.BONAFIDE, Label.SPOOF)))

    def _table(self, name: str, dataset: Dataset) -> pl.DataFrame:
        table = self.score(dataset)
        if unscored := table["score"].null_count():
            self.notices.append(
                f"{self.name} could not judge {unscored} of the {len(table)} clips of {name}, "
                "which its EER leaves out."
            )
        return table.drop_nulls("score")

    def _note_overlap(self, name: str, table: pl.DataFrame) -> None:
        if seen := table["seen"].count():
            self.notices.append(
                f"{self.name} met {seen} of the {len(table)} clips of {name}, or their speakers, "
                "in fitting, so its figures there are optimistic."
            )

    def _eer(self, genuine: pl.DataFrame, spoof: pl.DataFrame) -> float | None:
        if genuine.is_empty() or spoof.is_empty():
            return None
        published = self.published and PUBLISHED_SCORE in genuine.columns
        scores = (-own[PUBLISHED_SCORE] if published else own["score"] for own in (genuine, spoof))
        return Trials(*(own.to_numpy() for own in scores)).eer().rate


def steps(eers: Mapping[str, Figure]) -> dict[str, float | None]:
    """Differences of mean EERs. The first two are falls, and the last two are rises from T.

    Level has a share only of a gap that is there: one above zero, and above the SD over seeds.
    """
    base, tuned = eers.get("T", {}), eers.get("FT") or eers.get(UNCHOSEN, {})

    def minus(first: Mapping[str, Any], second: Mapping[str, Any]) -> float | None:
        both = first.get("mean"), second.get("mean")
        return None if None in both else first["mean"] - second["mean"]

    def over(part: float | None, whole: float | None, least: float) -> float | None:
        return part / whole if part is not None and whole and whole > least + _ROUNDING else None

    vocoding, generating = (
        minus(eers.get("R", {}), eers.get("V", {})),
        minus(eers.get("V", {}), base),
    )
    gap, level = minus(tuned, base), minus(eers.get("TG", {}), base)
    return {
        "r_v": vocoding,
        "v_t": generating,
        "ratio": over(generating, vocoding, 0),
        "t_ft": gap,
        "t_tg": level,
        "level_share": over(level, gap, max(own.get("sd") or 0 for own in (base, tuned))),
    }


def trace(judges: list[Judge], corpora: Mapping[str, Conditions]) -> dict[str, Any]:
    eers = {
        judge.name: {name: judge.conditions(name, own) for name, own in corpora.items()}
        for judge in judges
    }
    return {
        "corpora": {name: _sizes(own) for name, own in corpora.items()},
        "eer": eers,
        "steps_between": {
            detector: {name: steps(own) for name, own in found.items()}
            for detector, found in eers.items()
        },
        "notices": list(dict.fromkeys(notice for judge in judges for notice in judge.notices)),
    }


def _sizes(conditions: Conditions) -> dict[str, Any]:
    def turned_down(dataset: Dataset) -> int:
        return sum(float(dataset.info(n).extra[TURNED_DOWN] or 0) > 0 for n in range(len(dataset)))

    return {
        "segments": len(conditions.genuine),
        "speakers": conditions.genuine.index["speaker"].drop_nulls().n_unique(),
        "seeds": {name: list(runs) for name, runs in conditions.ordered().items()},
        TURNED_DOWN: {
            name: sum(map(turned_down, runs.values()))
            for name, runs in conditions.ordered().items()
        },
    }
