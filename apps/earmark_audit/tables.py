"""An audit's results as tables, with the detectors side by side."""

from collections.abc import Iterable, Sequence
from typing import Any

from earmark_audit.conditions import CLEAN
from earmark_audit.cues import CUES
from earmark_audit.estimates import Figure
from earmark_evaluation.report.blocks import Measure, Table
from earmark_streaming.analysis import POOLED

_NONE = "\N{EN DASH}"
_HEADINGS = {"eer": "EER", "false_alarms": "False alarms", "misses": "Misses"}
_TOPIC_NAMES = {
    "baseline": "clean audio",
    "short-fakes": "short fakes",
    "early": "early decisions",
    "calls": "harsh calls",
}
_MOST_GROUPS = 20
_ABREAST = 3  # detectors


def cell(figure: Figure | None, marked: bool = False, sign: str = "", scale: int = 100) -> object:
    if figure is None:
        return _NONE
    digits = 1 if scale == 100 else 2
    value, low, high = (
        f"{scale * figure[key]:{own}z.{digits}f}".replace("-", "\N{MINUS SIGN}")
        for key, own in (("value", sign if figure["value"] else ""), ("low", ""), ("high", ""))
    )
    return Measure(value, f"[{low}, {high}]", marked)


class Tables:
    def __init__(self, results: dict[str, Any]) -> None:
        self.results, self.names = results, list(results["detectors"])
        self.locked = [n for n in self.names if results["detectors"][n]["threshold"] is not None]
        self._marks = {
            (finding["detector"], *pair)
            for finding in results["findings"]
            for pair in finding["supported"]
        }

    def overview(self) -> list[Table]:
        def topics(name: str, kind: str) -> str:
            own = [
                _TOPIC_NAMES.get(finding["topic"], finding["topic"].removeprefix("own:"))
                for finding in self.results["findings"]
                if (finding["detector"], finding["kind"]) == (name, kind)
            ]
            return ", ".join(own) or "none shown"

        found = [[name, topics(name, "fault"), topics(name, "limit")] for name in self.names]
        rates = [
            [name, *(cell(entry.get(m), (name, CLEAN, m) in self._marks) for m in _HEADINGS)]
            for name, entry in self.results["conditions"][CLEAN]["detectors"].items()
        ]
        shown = "What the conditions that ran have shown."
        return [
            Table("Errors on clean audio, in percent.", ("Detector", *_HEADINGS.values()), rates),
            Table(shown, ("Detector", "Faults", "Limits"), found, 3),
        ]

    def conditions(self, keys: Sequence[str], caption: str) -> list[Table]:
        """Each table starts with the clean row."""
        rows = {key: self.results["conditions"][key] for key in dict.fromkeys([CLEAN, *keys])}
        measures = {
            name: [
                measure
                for measure in _HEADINGS
                if any(rows[key]["detectors"][name].get(measure) for key in keys)
            ]
            or ["eer"]
            for name in self.names
        }

        def cells(key: str, name: str) -> Iterable[object]:
            entry = rows[key]["detectors"][name]
            yield from (cell(entry.get(m), (name, key, m) in self._marks) for m in measures[name])
            if name != self.names[0]:
                marked = (name, key, "versus") in self._marks
                yield _versus(entry.get("versus", {}).get("eer"), marked)

        headings = {
            name: [*map(_HEADINGS.__getitem__, own), *self._paired("EER", name)]
            for name, own in measures.items()
        }
        body = [
            [own["title"], _clips(own), *(c for name in self.names for c in cells(key, name))]
            for key, own in rows.items()
        ]
        return _side_by_side(caption, ("Condition", "Clips"), headings, body)

    def detectors(self) -> Table:
        def row(name: str, about: dict[str, Any]) -> list[object]:
            fitted = about["calibrated_on"] and " through ".join(
                filter(None, [about["calibrated_on"], about["calibrated_through"]])
            )
            return [
                *(name, f"{about['model']} {about['weights'][:8]}", fitted or _NONE),
                _NONE if about["threshold"] is None else f"{about['threshold']:.3f}",
                cell(self.results["baseline"][name]["cllr"], scale=1),
                *(
                    f"{count:,}" if count or about["records_its_data"] else "unknown"
                    for count in about["overlap"].values()
                ),
            ]

        header = ("Detector", "Model and weights", "Calibrated on", "Locked threshold", "Cllr")
        caption = (
            "Cllr is the cost of the calibrated probabilities, in bits: 0 is perfect, and 1 is "
            "what always saying one half costs."
        )
        rows = [row(*pair) for pair in self.results["detectors"].items()]
        return Table(caption, (*header, "Clips met in fitting", "Others by a speaker met"), rows, 3)

    def groups(self, kind: str, measure: str, caption: str) -> list[Table]:
        """By attack or by speaker; of very many, those with the most errors."""
        own = {name: self.results["baseline"][name][kind] for name in self.names}
        sizes = {group: entry["clips"] for e in own.values() for group, entry in e.items()}
        measures = {name: ["eer", *[measure] * (name in self.locked)] for name in self.names}

        def worst(group: str) -> float:
            figures = [own[n].get(group, {}).get(measures[n][-1]) for n in self.names]
            return max((f["low"] + f["value"] / 1000 for f in figures if f), default=0)

        shown = sorted(sorted(sizes, key=worst, reverse=True)[:_MOST_GROUPS])
        if len(shown) < len(sizes):
            caption += f" These are the {len(shown)} of {len(sizes):,} with the most errors."
        body = [
            [group, f"{sizes[group]:,}"]
            + [
                cell(own[name].get(group, {}).get(m), (name, group, m) in self._marks)
                for name in self.names
                for m in measures[name]
            ]
            for group in shown
        ]
        headings = {name: [_HEADINGS[m] for m in measures[name]] for name in self.names}
        first = (kind[:-1].capitalize(), "Clips")
        return _side_by_side(caption, first, headings, body)

    def cues(self) -> Table:
        rows = [
            [
                f"{CUES[key][0]}, {CUES[key][1]}",
                cell(cue["eer"], (None, key, None) in self._marks),
                *(f"{median:z.2f}" for median in cue["median"].values()),
                cue["spoofs_have"] if cue["eer"]["high"] < 0.5 else _NONE,
            ]
            for key, cue in self.results["cues"].items()
        ]
        caption = (
            "One measurement as the whole detector, read in its better direction. An EER of 50% "
            "means that it says nothing of the label."
        )
        return Table(caption, ("Cue", "EER", "Genuine median", "Spoof median", "Spoofs have"), rows)

    def padding(self, keys: Sequence[str]) -> list[Table]:
        rows = [
            [self.results["conditions"][key]["title"], name]
            + [cell(entry["padding"][m], (name, key, m) in self._marks, "+") for m in _HEADINGS]
            for key in keys
            for name, entry in self.results["conditions"][key]["detectors"].items()
            if "padding" in entry
        ]
        caption = (
            "The padding artefact: the change, in points, when zeros fill the detector's window "
            "in place of its own padding. The speech is the same."
        )
        header = ("Condition", "Detector", *_HEADINGS.values())
        return [Table(caption, header, rows, 2)] if rows else []

    def calls(self) -> list[Table]:
        calls, settings = self.results["calls"], self.results["settings"]
        calls = {k: own for k, own in calls.items() if any("calls" in e for e in own.values())}
        if not calls:
            return []
        own_rows, equal_rows = [], []
        for channel, entries in calls.items():
            key, title = f"calls:{channel}", channel.replace(POOLED, POOLED.capitalize())
            own_rows.append([title])
            for name, entry in entries.items():
                marked = (name, key, "error") in self._marks
                own_rows[-1] += [cell(entry.get("coverage")), cell(entry.get("error"), marked)]
            for coverage in settings["coverages"]:
                row: list[object] = [title, f"{coverage:.0%}"]
                for name, entry in entries.items():
                    at = entry.get("at_coverage", {}).get(f"{coverage:g}", {})
                    row.append(cell(at.get("error")))
                    marked = (name, f"{key} at {coverage:g}", "versus") in self._marks
                    row += [_versus(at.get("versus"), marked)] * (name != self.names[0])
                equal_rows.append(row)
        by = f"by {settings['deadline']:g} s"
        own = (
            f"Calls that each detector's locked stopping rule decides {by}, and its error on them."
        )
        equal = (
            f"Error {by} at equal coverage. Each rule's \N{GREEK SMALL LETTER THETA} is moved, "
            "without the labels, until it answers this share of the calls."
        )
        headings = {name: ["Error", *self._paired("Error", name)] for name in self.names}
        decided = {name: ["Decided", "Error"] for name in self.names}
        return [
            *_side_by_side(own, ("Channel",), decided, own_rows),
            *_side_by_side(equal, ("Channel", "Coverage"), headings, equal_rows),
        ]

    def _paired(self, what: str, name: str) -> list[str]:
        return [f"{what} less {self.names[0]}'s"] * (name != self.names[0])


def _versus(paired: dict[str, Any] | None, marked: bool) -> object:
    return cell(paired["difference"] if paired else None, marked, "+")


def _clips(condition: dict[str, Any]) -> str:
    counts = [e["clips"] - e["unscored"] for e in condition["detectors"].values() if "clips" in e]
    return _NONE.join(dict.fromkeys(f"{f(counts):,}" for f in (min, max))) if counts else _NONE


def _side_by_side(
    caption: str, first: Sequence[str], headings: dict[str, list[str]], rows: Sequence[Any]
) -> list[Table]:
    """As many tables as it takes for each to fit a page."""
    names, start, tables = list(headings), len(first), list[Table]()
    for part in (names[k : k + _ABREAST] for k in range(0, len(names), _ABREAST)):
        header = [heading for name in part for heading in headings[name]]
        groups = [("", len(first)), *((name, len(headings[name])) for name in part)]
        body = [[*row[: len(first)], *row[start : start + len(header)]] for row in rows]
        text = "Continued." if tables else caption
        tables.append(Table(text, [*first, *header], body, groups=groups * (len(names) > 1)))
        start += len(header)
    return tables if rows else []
