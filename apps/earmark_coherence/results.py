"""Figures that always come with their coverage, class balance and shortcut baselines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from earmark_coherence.domain import Domain
from earmark_coherence.statistics import Floats
from earmark_evaluation.evaluating import with_verdicts
from earmark_evaluation.report.blocks import Table, number
from earmark_metrics.eer import Trials
from earmark_metrics.summary import summarise

Result = dict[str, Any]

SHORTCUT_NOTE = (
    "Scored gives bona fide + spoof clips, of all that there are. Duration and Bandwidth are the "
    "AUC of calling longer, or wider, clips fake: far from 0.5 on either side, they alone tell the "
    "classes apart. Brackets hold 95% bootstrap intervals."
)
_KEPT = ("bonafide", "spoof", "auc", "eer", "f1", "miss_rate", "false_alarm_rate", "coverage")


@dataclass(frozen=True)
class Scored:
    """A score for each scored clip of a domain; from `threshold` up, it means spoof."""

    domain: Domain
    scores: Floats
    threshold: float = 0.5

    def result(self) -> Result:
        clips = self.domain.table
        scores = np.full(len(clips), np.nan)
        scores[self.domain.is_scored] = self.scores
        table = clips.with_columns(pl.Series("score", scores, nan_to_null=True))
        summary = summarise(with_verdicts(table, self.threshold), by=[])
        return {
            **{name: getattr(summary, name) for name in _KEPT},
            "auc_interval": summary.intervals["auc"],
            "threshold": self.threshold,
            **shortcuts(self.domain),
        }


def shortcuts(domain: Domain) -> dict[str, float]:
    return {
        f"{column}_auc": Trials.of(domain.scored[column].to_numpy(), domain.is_spoof).auc()
        for column in ("duration", "bandwidth")
    }


def scored_of(result: Result) -> str:
    total = sum(counts["total"] for counts in result["coverage"].values())
    return f"{result['bonafide']} + {result['spoof']} of {total}"


def result_table(caption: str, subject: str, results: Mapping[str, Result]) -> Table:
    header = ("Scored", "AUC", "EER", "F1", "Fakes caught", "Real passed", "Duration", "Bandwidth")
    rows = [
        (
            name,
            scored_of(result),
            number(result["auc"], result.get("auc_interval"), "{:.2f}"),
            f"{result['eer']:.1%}",
            f"{result['f1']:.2f}",
            *(f"{1 - result[rate]:.0%}" for rate in ("miss_rate", "false_alarm_rate")),
            *(f"{result[shortcut]:.2f}" for shortcut in ("duration_auc", "bandwidth_auc")),
        )
        for name, result in results.items()
    ]
    return Table(caption, (subject, *header), rows)


def compare(caption: str, subject: str, arms: Mapping[str, Scored]) -> tuple[Result, Table]:
    results = {name: arm.result() for name, arm in arms.items()}
    return results, result_table(caption, subject, results)
