"""From score tables to error rates, their changes, and the differences between detectors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from earmark_audit.conditions import CLEAN, Condition
from earmark_audit.estimates import Draws, Estimate, Values, difference, figure, ratio
from earmark_audit.scoring import Scored
from earmark_audit.subjects import Subject

MEASURES = ("eer", "false_alarms", "misses")


class Scores(NamedTuple):
    genuine: Values
    spoof: Values

    def among(self, other: "Scores") -> "Scores":
        """Only those of clips that `other` has scored too."""
        return Scores(*np.where(np.isnan(other), np.nan, self))


class Measurer:
    """`tables` are keyed by condition, then by detector. The first detector is the reference."""

    def __init__(
        self,
        clips: pl.DataFrame,
        subjects: Sequence[Subject],
        tables: Mapping[str, Mapping[str, Scored]],
        seed: int,
    ) -> None:
        self.clips, self.subjects, self.tables = clips, subjects, tables
        self.draws, self._clip_draws = Draws(clips, seed), Draws(clips, seed, by_speaker=False)

    def scores(self, subject: Subject, name: str = CLEAN) -> Scores:
        table = self.tables[name][subject.name].table
        rows = self.clips.select("id").join(table, "id", "left", maintain_order="left")
        scores, is_spoof = rows["score"].to_numpy(), self.draws.is_spoof
        return Scores(np.where(is_spoof, np.nan, scores), np.where(is_spoof, scores, np.nan))

    def condition(self, condition: Condition) -> dict[str, Any]:
        found = {subject.name: self._entry(condition, subject) for subject in self.subjects}
        about = ("section", "topic", "title", "seconds", "genuine_only", "makes_fakes")
        return {**{key: getattr(condition, key) for key in about}, "detectors": found}

    def baseline(self, subject: Subject) -> dict[str, Any]:
        """A group's `excess` is its error rate less that of the other clips of its class."""
        scores, fitted, attacks, speakers = self.scores(subject), subject.calibration, {}, {}
        alarms, misses = _errors(scores, subject.threshold)
        for attack, own in self._groups("attack", scores.spoof):
            eer = self.draws.eer(scores.genuine, np.where(own, scores.spoof, np.nan))
            attacks[attack] = {
                "clips": int(own.sum()),
                "eer": figure(eer),
                **_share(self.draws, "misses", misses, own),
            }
        for speaker, own in self._groups("speaker", scores.genuine):
            eer = self._clip_draws.eer(np.where(own, scores.genuine, np.nan), scores.spoof)
            speakers[speaker] = {
                "clips": int(own.sum()),
                "eer": figure(eer),
                **_share(self._clip_draws, "false_alarms", alarms, own),
            }
        cllr = self.draws.cllr(*map(fitted.platt.llr, scores)) if fitted else None
        return {"cllr": figure(cllr), "attacks": attacks, "speakers": speakers}

    def _groups(self, column: str, scores: Values) -> list[tuple[str, np.ndarray]]:
        names, scored = self.clips[column], ~np.isnan(scores)
        return [
            (name, names.eq_missing(name).to_numpy() & scored)
            for name in names.filter(scored).drop_nulls().unique().sort()
        ]

    def _under(self, condition: Condition, subject: Subject) -> Scores:
        own, clean = self.scores(subject, condition.name), self.scores(subject)
        if condition.makes_fakes:
            return Scores(clean.genuine, own.genuine)
        return Scores(own.genuine, clean.spoof) if condition.genuine_only else own

    def _entry(self, condition: Condition, subject: Subject) -> dict[str, Any]:
        if reason := condition.obstacle(subject):
            return {"skipped": reason}
        path, table = self.tables[condition.name][subject.name]
        if not table["score"].count():
            statuses = " or ".join(table["status"].unique().sort()).replace("_", " ")
            return {"skipped": f"every clip is {statuses}" if statuses else "no clip is suitable"}
        scores, reference = self._under(condition, subject), self.subjects[0]
        entry: dict[str, Any] = {
            "table": "/".join(path.parts[-3:]),
            "clips": len(table),
            "unscored": table["score"].null_count(),
            **{k: figure(v) for k, v in self._estimates(condition, subject, scores).items()},
        }
        controls = {"change": CLEAN}
        if condition.topic == "padding":
            controls["padding"] = condition.name.removesuffix("-zeros")
        for key, control in controls.items():
            if control != condition.name and control in self.tables:
                before = self.scores(subject, control)
                pair = scores, before
                if not condition.makes_fakes:
                    pair = scores.among(before), before.among(scores)
                after, earlier = (self._estimates(condition, subject, own) for own in pair)
                entry[key] = {name: difference(after[name], earlier[name]) for name in MEASURES}
        if subject is not reference and not condition.obstacle(reference):
            other = self._under(condition, reference)
            own = self._estimates(condition, subject, scores.among(other))
            theirs = self._estimates(condition, reference, other.among(scores))
            entry["versus"] = {name: versus(own[name], theirs[name]) for name in MEASURES}
        return entry

    def _estimates(
        self, condition: Condition, subject: Subject, scores: Scores
    ) -> dict[str, Estimate | None]:
        """The rate of a class that the condition leaves untouched is None."""
        alarms, misses = map(self.draws.rate, _errors(scores, subject.threshold))
        return {
            "eer": self.draws.eer(*scores),
            "false_alarms": None if condition.makes_fakes else alarms,
            "misses": None if condition.genuine_only and not condition.makes_fakes else misses,
        }


def versus(own: Estimate | None, reference: Estimate | None) -> dict[str, Any]:
    return {"difference": difference(own, reference), "ratio": ratio(own, reference)}


def _errors(scores: Scores, threshold: float | None) -> Values:
    """False alarms and misses [2, clips]."""
    if threshold is None:
        return np.full_like(scores, np.nan)
    wrong = [scores.genuine >= threshold, scores.spoof < threshold]
    return np.where(np.isnan(scores), np.nan, wrong)


def _share(draws: Draws, name: str, errors: Values, own: np.ndarray) -> dict[str, Any]:
    inside, outside = (draws.rate(np.where(part, errors, np.nan)) for part in (own, ~own))
    return {name: figure(inside), "excess": difference(inside, outside)}
