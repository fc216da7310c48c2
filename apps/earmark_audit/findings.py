"""The sentences that an audit's figures support.

A claim stands if its 95% interval lies wholly beyond the tolerance, and it survives Holm's
correction over all the claims tried for that detector.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from earmark_audit.conditions import CLEAN
from earmark_audit.cues import CUES
from earmark_audit.estimates import Figure
from earmark_audit.measuring import MEASURES
from earmark_metrics.bootstrap import TAIL
from earmark_metrics.paired import holm

# A fault is an error on clean audio, or one caused by a change that hides nothing. A limit is
# an error where evidence was removed or is in dispute.
KINDS = ("data", "fault", "limit", "comparison")
_TOPICS = {
    "baseline": ("fault", "errs on untouched audio"),
    "attacks": ("fault", "misses one attack more than the others"),
    "speakers": ("fault", "flags one genuine speaker more than the others"),
    "silence": ("fault", "relies on silence"),
    "level": ("fault", "relies on level"),
    "splices": ("fault", "takes splices for fakes"),
    "compression": ("fault", "is misled by dynamic-range compression"),
    "resampling": ("limit", "is misled by resampling"),
    "noise": ("limit", "is misled by noise"),
    "reverberation": ("limit", "is misled by reverberation"),
    "short-fakes": ("limit", "misses short fakes"),
    "channels": ("limit", "breaks on a channel"),
    "early": ("limit", "cannot decide early"),
    "padding": ("limit", "decides early only with its own padding"),
    "calls": ("limit", "errs on harsh calls"),
    "vocoder": ("limit", "is triggered by reconstruction alone"),
    "own": ("limit", "fails a condition of yours"),
}
_SAYINGS = {
    "eer": "its EER is {}",
    "false_alarms": "it flags {} of genuine clips",
    "misses": "it misses {} of spoofs",
}
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Claim:
    """That `size`, an error or a rise in one, is more than the tolerance."""

    kind: str
    topic: str
    section: str
    headline: str
    evidence: str
    size: Figure
    condition: str | None = None
    measure: str | None = None

    @property
    def p_value(self) -> float:
        """Two-sided and against zero, from the side of the interval that faces it."""
        error = (self.size["value"] - self.size["low"]) / _NORMAL.inv_cdf(1 - TAIL)
        return min(2 * _NORMAL.cdf(-self.size["value"] / max(error, 1e-9)), 1.0)


def percent(figure: Figure) -> str:
    return "{:.1%} [{:.1f}, {:.1f}]".format(figure["value"], *_ends(figure))


def points(figure: Figure) -> str:
    return "{:.1f} points [{:.1f}, {:.1f}]".format(100 * figure["value"], *_ends(figure))


def find(results: dict[str, Any], tolerance: float) -> list[dict[str, Any]]:
    """One finding for each detector and topic, with the gravest first."""
    names = list(results["detectors"])
    families = [(None, _cue_claims(results))]
    families += [(name, _claims(results, name)) for name in names]
    families += [(name, _comparisons(results, name, names[0])) for name in names[1:]]
    found = [_overlap(results, name) for name in names]
    found = [finding for finding in found if finding]
    for name, claims in families:
        topics: dict[str, list[Claim]] = {}
        for claim in sorted(supported(claims, tolerance), key=lambda c: -c.size["low"]):
            topics.setdefault(claim.topic, []).append(claim)
        found += [_finding(name, own) for own in topics.values()]
    return sorted(found, key=lambda f: (KINDS.index(f["kind"]), -f["size"]["low"]))


def supported(claims: Iterable[Claim], tolerance: float) -> list[Claim]:
    tried = list(claims)
    pairs = zip(tried, holm([claim.p_value for claim in tried]), strict=True)
    return [c for c, p in pairs if c.size["low"] > tolerance and p is not None and p < 2 * TAIL]


def _finding(detector: str | None, claims: list[Claim]) -> dict[str, Any]:
    worst = claims[0]
    others = len({claim.condition for claim in claims}) - 1
    more = f" It shows in {others} more case{'s' * (others > 1)}." if others else ""
    return {
        "detector": detector,
        **{key: getattr(worst, key) for key in ("kind", "topic", "section", "headline", "size")},
        "evidence": worst.evidence + more,
        "supported": [[claim.condition, claim.measure] for claim in claims],
    }


def _claims(results: dict[str, Any], name: str) -> Iterator[Claim]:
    def claim(topic: str, section: str, evidence: str, *rest: Any) -> Claim:
        kind, verb = _TOPICS[topic.partition(":")[0]]
        return Claim(kind, topic, section, f"{name} {verb}.", evidence, *rest)

    for key, condition in results["conditions"].items():
        entry, topic = condition["detectors"][name], condition["topic"]
        sizes = entry if key == CLEAN else entry.get("padding" if topic == "padding" else "change")
        for measure in MEASURES:
            if size := (sizes or {}).get(measure):
                saying = _SAYINGS[measure].format(percent(entry[measure]))
                than = "with its own padding" if topic == "padding" else "on clean audio"
                rise = f", which is {points(size)} more than {than}"
                if size["value"] == entry[measure]["value"]:
                    rise = "" if key == CLEAN else f", against 0% {than}"
                evidence = f"{condition['title']}: {saying}{rise}."
                if measure != "eer" and entry["eer"]:
                    evidence += f" Its EER there is {percent(entry['eer'])}."
                yield claim(topic, condition["section"], evidence, size, key, measure)
    for topic, measure in (("attacks", "misses"), ("speakers", "false_alarms")):
        for group, entry in results["baseline"][name][topic].items():
            if size := entry["excess"]:
                saying = _SAYINGS[measure].format(percent(entry[measure]))
                evidence = f"{group}: {saying}, which is {points(size)} more than for the rest."
                yield claim(topic, "baseline", evidence, size, group, measure)
    for channel, entries in results["calls"].items():
        if size := entries[name].get("error"):
            evidence = (
                f"Calls, {channel}: by {results['settings']['deadline']:g} s its rule decides "
                f"{percent(entries[name]['coverage'])}, and errs on {percent(size)} of those."
            )
            yield claim("calls", "time", evidence, size, f"calls:{channel}", "error")


def _comparisons(results: dict[str, Any], name: str, reference: str) -> Iterator[Claim]:
    cases = [
        (key, own["section"], f"{own['title']}: its EER", entry["eer"], entry["versus"]["eer"])
        for key, own in results["conditions"].items()
        if "versus" in (entry := own["detectors"][name])
    ] + [
        (
            *(f"calls:{channel} at {share}", "time"),
            f"Calls, {channel}: its error at {float(share):.0%} coverage",
            *(entry["error"], entry["versus"]),
        )
        for channel, entries in results["calls"].items()
        for share, entry in entries[name].get("at_coverage", {}).items()
    ]
    for key, section, subject, own, paired in cases:
        if size := paired["difference"]:
            topic, words = ("worse", "higher") if size["value"] > 0 else ("better", "lower")
            size = size if topic == "worse" else _below(0, size)
            evidence = f"{subject} is {percent(own)}, which is {points(size)} {words}."
            headline = f"{name} does {topic} than {reference} in places."
            yield Claim("comparison", topic, section, headline, evidence, size, key, "versus")


def _cue_claims(results: dict[str, Any]) -> Iterator[Claim]:
    for key, cue in results["cues"].items():
        evidence = (
            f"{CUES[key][0]} alone has an EER of {percent(cue['eer'])}, where chance has 50%, so "
            "a detector can do well here without hearing anything fake."
        )
        headline = "These data give their labels away."
        yield Claim("data", "cues", "shortcuts", headline, evidence, _below(0.5, cue["eer"]), key)


def _overlap(results: dict[str, Any], name: str) -> dict[str, Any]:
    """A count, which needs no interval."""
    clips, speakers = results["detectors"][name]["overlap"].values()
    total = results["data"]["audited"]
    counts = {"served to fit it": clips, "share a speaker with its data": speakers}
    met = " and another ".join(f"{count:,} {how}" for how, count in counts.items() if count)
    evidence = f"Of the {total:,} clips, {met}, so its figures are optimistic."
    size = dict.fromkeys(("value", "low", "high"), (clips + speakers) / total)
    claim = Claim("data", "overlap", "baseline", f"{name} has met these data.", evidence, size)
    return _finding(name, [claim]) if clips or speakers else {}


def _below(level: float, figure: Figure) -> Figure:
    pairs = (("value", "value"), ("low", "high"), ("high", "low"))
    return {key: level - figure[source] for key, source in pairs}


def _ends(figure: Figure) -> tuple[float, float]:
    return 100 * figure["low"], 100 * figure["high"]
