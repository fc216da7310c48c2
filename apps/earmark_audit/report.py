"""An audit's page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from earmark_audit.conditions import CLEAN
from earmark_audit.findings import percent
from earmark_audit.measuring import Scores
from earmark_audit.settings import SECTIONS
from earmark_audit.tables import Tables
from earmark_evaluation.report import plots
from earmark_evaluation.report.blocks import Block, Finding, Section
from earmark_evaluation.report.page import write_page
from earmark_metrics.bootstrap import MIN_SPEAKERS
from earmark_metrics.eer import Trials

_OPENING = {"data": 3, "fault": 5, "limit": 4, "comparison": 4}  # findings of each kind
_QUESTIONS = {
    "baseline": "How often does it err on the clips as they are, and on whom?",
    "shortcuts": "Do silence, duration, level or bandwidth give the label away in these data, and "
    "does the detector use them? None of the changes here touches what makes a clip fake.",
    "benign": "Is genuine speech flagged after everyday processing? A genuine splice replaces "
    "0.4 s of a genuine clip with 0.4 s of another, and its EER is against the untouched spoofs.",
    "short-fakes": "How do misses grow as the fake part shrinks? Genuine clips get one insert from "
    "a spoof of the same speaker, and the EER is against the untouched genuine clips. A detector "
    "that flags genuine splices too may be hearing only the joins.",
    "channels": "What do real codecs and packet loss do? Both classes pass through the channel.",
    "time": "How early can it decide, and how much of that comes from padding?",
    "vocoder": "Does reconstruction alone trigger it? Genuine clips are rebuilt from their own "
    "features, with the same words and voice, and still count as genuine here.",
    "own": "Your own conditions.",
}
_RATES = "Percentages, with 95% intervals. False alarms and misses are at the locked threshold."
_AXES = {"eer": "EER (%)", "false_alarms": "Genuine flagged (%)", "misses": "Spoofs missed (%)"}


def summary(results: dict[str, Any]) -> list[str]:
    """A sentence on each detector's clean errors."""
    lines = []
    for name, entry in results["conditions"][CLEAN]["detectors"].items():
        sayings = (("eer", "EER"), ("false_alarms", "false alarms"), ("misses", "misses"))
        parts = [f"{words} {percent(entry[key])}" for key, words in sayings if entry.get(key)]
        lines.append(f"{name} on clean audio: {', '.join(parts) or 'no figure is defined'}.")
        if not any(f["detector"] == name and f["kind"] == "fault" for f in results["findings"]):
            lines[-1] += " No fault is shown."
    return lines


def write_report(path: Path, results: dict[str, Any], clean: Mapping[str, Scores]) -> None:
    tables = Tables(results)
    sections = [Section("Findings", [*tables.overview(), *_opening(results)])]
    for key, title in SECTIONS.items():
        names = [name for name, own in results["conditions"].items() if own["section"] == key]
        blocks = _baseline(tables, clean) if key == "baseline" else _section(tables, key, names)
        blocks += _gaps(results, names, key)
        found = [f for f in results["findings"] if f["section"] == key]
        if blocks:
            sections.append(Section(title, [_QUESTIONS[key], *map(_block, found), *blocks]))
    sections.append(Section("Method", _method(results)))
    title = f"Audit of {', '.join(results['detectors'])}"
    write_page(path, title, sections, results["notices"], _scope(results["data"]), contents=True)


def _scope(data: dict[str, Any]) -> str:
    whole = data["audited"] == data["clips"]
    part = "All" if whole else f"A stratified sample of {data['audited']:,} of the"
    return (
        f"{part} {data['clips']:,} clips of {data['name']}: {data['bonafide']:,} genuine and "
        f"{data['spoof']:,} spoofed. Brackets hold 95% intervals over {data['resampled']}."
    )


def _opening(results: dict[str, Any]) -> list[Block]:
    findings = results["findings"]
    shown = [
        finding
        for kind, most in _OPENING.items()
        for finding in [f for f in findings if f["kind"] == kind][:most]
    ]
    blocks: list[Block] = [_block(finding, linked=True) for finding in shown]
    if not findings:
        blocks.append("The intervals support no finding.")
    if len(shown) < len(findings):
        blocks.append(f"The sections hold {len(findings) - len(shown)} more.")
    return blocks


def _block(finding: dict[str, Any], linked: bool = False) -> Finding:
    section = SECTIONS[finding["section"]] if linked else None
    return Finding(finding["kind"], finding["headline"], finding["evidence"], section)


def _baseline(tables: Tables, clean: Mapping[str, Scores]) -> list[Block]:
    classes = {name: [own[~np.isnan(own)] for own in scores] for name, scores in clean.items()}
    trials = {name: Trials(*own) for name, own in classes.items() if all(map(len, own))}
    thresholds = {name: about["threshold"] for name, about in tables.results["detectors"].items()}
    return [
        *tables.conditions([CLEAN], _RATES),
        tables.detectors(),
        *([plots.det_curves(trials)] if trials else []),
        *(
            plots.score_distributions(own, thresholds[name], f"Scores of {name}.")
            for name, own in trials.items()
        ),
        *tables.groups("attacks", "misses", "Each attack against all genuine clips."),
        *tables.groups(
            *("speakers", "false_alarms"),
            "Each speaker's genuine clips against all spoofs, with intervals over clips.",
        ),
    ]


def _section(tables: Tables, key: str, names: Sequence[str]) -> list[Block]:
    results, conditions = tables.results, tables.results["conditions"]
    ran = [n for n in names if any("clips" in e for e in conditions[n]["detectors"].values())]
    blocks: list[Block] = [tables.cues()] if key == "shortcuts" and results["cues"] else []
    if len(ran) > 2:
        blocks += _plots(results, key, [CLEAN, *ran])
    blocks += tables.conditions(ran, _RATES) if ran else []
    return [*blocks, *tables.padding(ran), *tables.calls()] if key == "time" else blocks


def _plots(results: dict[str, Any], key: str, names: Sequence[str]) -> list[Block]:
    rows, blocks = [results["conditions"][name] for name in names], list[Block]()
    for measure in ("eer", "misses" if key == "short-fakes" else "false_alarms"):
        figures = {
            name: [row["detectors"][name].get(measure) for row in rows]
            for name in results["detectors"]
        }
        series = {
            name: [f and (100 * f["value"], 100 * f["low"], 100 * f["high"]) for f in own]
            for name, own in figures.items()
        }
        if any(any(own[1:]) for own in series.values()):
            caption = f"At the {'equal-error' if measure == 'eer' else 'locked'} threshold."
            blocks.append(plots.ranges(caption, [r["title"] for r in rows], series, _AXES[measure]))
    return blocks


def _gaps(results: dict[str, Any], names: Sequence[str], key: str) -> list[Block]:
    """What could not run and why, and the clips that got no score."""
    rows = {results["conditions"][n]["title"]: results["conditions"][n]["detectors"] for n in names}
    if key == "time":
        rows |= {f"Calls, {channel}": entries for channel, entries in results["calls"].items()}
    reasons: dict[tuple[str, str], list[str]] = {}
    unscored = []
    for title, entries in rows.items():
        causes = {name: entry.get("skipped") for name, entry in entries.items()}
        if len(set(causes.values())) == 1:
            causes = {"": causes.popitem()[1]}
        for name, cause in causes.items():
            if cause:
                reasons.setdefault((name and f" for {name}", cause), []).append(title)
        unscored += [
            f"{title}: {e['unscored']} for {n}" for n, e in entries.items() if e.get("unscored")
        ]
    lines = [f"Not run{who}, since {why}: {'; '.join(own)}." for (who, why), own in reasons.items()]
    if unscored:
        lines.append(f"Too short or silent to be scored. {'; '.join(unscored)}.")
    return [Finding("gap", "", line) for line in lines]


def _method(results: dict[str, Any]) -> list[Block]:
    data, settings = results["data"], results["settings"]
    speakers = "{bonafide} genuine and {spoof} spoofed speakers".format(**data["speakers"])
    draws = f"Whole speakers are drawn; there are {speakers}."
    if data["resampled"] == "clips":
        draws = (
            f"Clips are drawn, since drawing speakers needs every clip's speaker and "
            f"{MIN_SPEAKERS} in each class, and there are {speakers}. So the intervals hold for "
            "these speakers, and are too narrow for others."
        )
    blocks: list[Block] = [
        f"Intervals come from {data['draws']:,} bootstrap draws, the same for every condition and "
        f"detector, and each difference is taken on the clips that both sides scored. {draws} No "
        "interval is narrower than the bound on an error that never occurred.",
        "A finding needs an error, or a rise in one, whose whole interval lies above "
        f"{100 * settings['tolerance']:g} points, and must survive Holm's correction over all "
        "that was tried for that detector. The figures behind findings are shaded. A fault is an "
        "error on clean audio, or after a change that hides nothing; a limit is one where "
        "evidence was removed or the label is open to dispute. No finding does not mean no fault: "
        "the intervals show what these clips can rule out.",
        "A locked threshold is the bundle's newest calibration, which was fitted on other clips. "
        "The EER sets a threshold for each condition in hindsight, so false alarms and "
        "misses can rise while it stays low.",
    ]
    if data["unreadable"]:
        blocks.append(f"{data['unreadable']:,} files were unreadable, and are left out.")
    made = f"Earmark {results['versions']['earmark']}, seed {settings['seed']}"
    return [*blocks, f"{made}, dataset {data['fingerprint']}. results.json holds every figure."]
