"""The detectors under audit, and what was locked for them before it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from earmark_core.media import distinct_ends
from earmark_core.units import Seconds, to_samples
from earmark_data.index import mostly_among
from earmark_evaluation.scoring import with_overlap
from earmark_metrics.calibration import Calibration
from earmark_models.bundle import Bundle
from earmark_models.provenance import DataSeen
from earmark_streaming.policy import RULE_KIND, Policy, load_policy

WHOLE_CLIPS = "it judges whole clips, and does not stream"


@dataclass
class Subject:
    """`policy` is the stopping rule, cut at the deadline; `no_policy` says why there is none."""

    name: str
    bundle: Bundle
    calibration: Calibration | None = None
    policy: Policy | None = None
    no_policy: str | None = None
    seen: list[DataSeen] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, bundle: Bundle, clips: pl.DataFrame, deadline: Seconds) -> "Subject":
        """What was fitted on most of `clips` is not locked, and is left out."""
        subject = cls(name, bundle, bundle.calibration())
        if subject.calibration is None:
            subject.notices.append(
                f"{name} has no calibration, so no locked threshold, and only its EERs are given. "
                "Run `earmark calibrate` on other clips."
            )
        elif _fitted_on(bundle.records("calibration").read(), clips):
            subject.calibration = None
            subject.notices.append(
                f"The threshold of {name} was fitted on these clips, so it is not locked, and "
                "only its EERs are given. Audit other clips."
            )
        rule = bundle.records(RULE_KIND).read()
        subject.seen = bundle.data_seen() + ([DataSeen(**rule["data"])] if rule else [])
        if notice := bundle.provenance.get("notice"):
            subject.notices.append(f"{name}: {notice}")
        if tier := getattr(bundle.detector, "tier", None):
            subject.notices.append(
                f"{name} pools over {tier}. Edited audio has no alignment, so every condition, "
                "the clean one too, uses its 80 ms grid."
            )
        subject._set_policy(rule, clips, deadline)
        return subject

    def _set_policy(
        self, record: dict[str, Any] | None, clips: pl.DataFrame, deadline: Seconds
    ) -> None:
        if not self.bundle.detector.streams:
            self.no_policy = WHOLE_CLIPS
        elif record is None:
            self.no_policy = (
                "it has no stopping rule; run `earmark stream calibrate` on other clips"
            )
        elif _fitted_on(record, clips):
            self.no_policy = "its stopping rule was fitted on these clips"
        else:
            policy = load_policy(self.bundle)
            last = to_samples(deadline, policy.schedule.sample_rate)
            if ends := tuple(end for end in policy.schedule.ends if end <= last):
                self.policy = replace(policy, schedule=replace(policy.schedule, ends=ends))
            else:
                self.no_policy = f"its rule scores no prefix within {deadline:g} s"

    @property
    def threshold(self) -> float | None:
        return self.calibration.threshold if self.calibration else None

    @property
    def window(self) -> Seconds | None:
        detector = self.bundle.detector
        return detector.window / detector.sample_rate if detector.window else None

    def describe(self, clips: pl.DataFrame) -> dict[str, Any]:
        fitted, policy = self.calibration, self.policy
        met = with_overlap(clips.select("digest", "speaker"), self.seen)["seen"]
        return {
            "model": type(self.bundle.detector).__name__,
            "weights": self.bundle.manifest["weights"],
            "window": self.window,
            "threshold": self.threshold,
            "calibrated_on": fitted and fitted.dataset,
            "calibrated_through": fitted and fitted.channel,
            "rule": policy
            and {**vars(policy.rule), "onset": policy.onset, "channels": policy.channels},
            "records_its_data": bool(self.bundle.provenance["data"]),
            "overlap": {f"same_{kind}": int((met == kind).sum()) for kind in ("clip", "speaker")},
        }


def names_of(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that differ. A run's `model` goes by the run's name."""
    folders = [path.resolve() for path in paths]
    short = [path.parent if path.name == "model" else path for path in folders]
    return distinct_ends(short if len(set(short)) == len(short) else folders, "bundle")


def _fitted_on(record: dict[str, Any] | None, clips: pl.DataFrame) -> bool:
    return record is not None and mostly_among(clips, record["data"]["clips"])
