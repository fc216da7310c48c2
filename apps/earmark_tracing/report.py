"""The tracing results as tables and plots."""

from collections.abc import Iterator, Mapping
from typing import Any

from earmark_evaluation.report.blocks import Block, Section, Table, number
from earmark_evaluation.report.plots import ranges
from earmark_studies.spread import plus_minus
from earmark_tracing.conditions import OTHER_VOCODER, UNCHOSEN
from earmark_tracing.figures import Figure
from earmark_tracing.storing import TURNED_DOWN

Results = Mapping[str, Any]

TITLE = "Tracing detection evidence"
_ABSENT = "-"
_MEANINGS = {
    "R": "the source, resampled to the vocoder's rate",
    "V": "the source, rebuilt by the vocoder",
    "T": "the base synthesiser",
    "TG": "T at the level of FT",
    "FT": "the tuned synthesiser",
    UNCHOSEN: "the last tuned checkpoint, which failed the quality criterion",
}


def sections(results: Results) -> list[Section]:
    return [
        Section("Conditions", list(_conditions(results))),
        Section("Steps between conditions", [_steps(results)]),
        Section("Vocoders", list(_vocoders(results))),
        Section("Quality", list(_quality(results))),
        Section("Checkpoint", [choice(results["choice"])] if results.get("choice") else []),
        Section("Adaptation", list(_adaptation(results))),
    ]


def choice(found: Results) -> Table:
    def row(name: str, figures: Results, verdict: str) -> tuple[str, ...]:
        return (name, verdict, *(plus_minus(own, 1, 3) for own in figures.values()))

    rows = [row("base", found["base"], "")]
    for step, own in found["tried"].items():
        verdict = f"worse: {', '.join(own['worse'])}" if own["worse"] else "chosen"
        rows.append(row(f"update {step}", own["quality"], verdict))
    caption = (
        f"The last of {len(found['saved'])} checkpoints that is no worse than the base model on "
        f"{found['segments']} development clips is chosen, so earlier ones are not measured. "
        f"No detector takes part.{' None qualifies.' if found['step'] is None else ''}"
    )
    return Table(caption, ("Model", "Verdict", *_directions(found["measures"])), rows, 2)


def _pairs(nested: Results) -> list[tuple[str, str, Any]]:
    return [(outer, inner, own) for outer, found in nested.items() for inner, own in found.items()]


def _names(rows: list[tuple[str, str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for *_, own in rows for name in own))


def _eers(caption: str, first: str, rows: list[tuple[str, str, Any]], names: list[str]) -> Table:
    cells = [
        (outer, inner, *(plus_minus(own[name]) if name in own else _ABSENT for name in names))
        for outer, inner, own in rows
    ]
    return Table(caption, (first, "Corpus", *names), cells, 2)


def _conditions(results: Results) -> Iterator[Block]:
    rows = _pairs(results["eer"])
    names = [name for name in _names(rows) if name in _MEANINGS]
    yield " ".join(f"{name} is {_MEANINGS[name]}." for name in names)
    caption = (
        "EER in percent against the genuine source, as mean ± sample SD over generation seeds. "
        "The orientation is fixed: 50 is chance, and more means that fakes seem the more genuine."
    )
    yield _eers(caption, "Detector", rows, names)
    for corpus, about in results["corpora"].items():
        text = (
            f"{corpus}: {about['segments']} clips a condition, of {about['speakers']} speaker(s)."
        )
        if lowered := [f"{count} of {name}" for name, count in about[TURNED_DOWN].items() if count]:
            text += f" Clips turned down to avoid clipping, over all seeds: {', '.join(lowered)}."
        yield text
    for corpus in results["corpora"]:
        series = {
            detector: [_range(found[corpus].get(name)) for name in names]
            for detector, found in results["eer"].items()
        }
        yield ranges(f"{corpus}: the mean and range over seeds.", names, series, "EER (%)")


def _range(figure: Figure | None) -> tuple[float, float, float] | None:
    if not figure or figure["mean"] is None:
        return None
    return 100 * figure["mean"], 100 * min(figure["seeds"]), 100 * max(figure["seeds"])


def _steps(results: Results) -> Table:
    def points(value: float | None) -> str:
        return number(None if value is None else 100 * value, form="{:.2f}")

    names = _names(_pairs(results["eer"]))
    columns = {"R - V": ("r_v", points), "V - T": ("v_t", points)}
    columns["(V - T) / (R - V)"] = ("ratio", lambda value: number(value, form="{:.1f}"))
    caption = "Differences of mean EER, in points. The ratio needs a fall from R to V."
    if tuned := next((name for name in ("FT", UNCHOSEN) if name in names), None):
        columns[f"{tuned} - T"] = ("t_ft", points)
    if "TG" in names:
        columns["TG - T"] = ("t_tg", points)
        columns["Level's share"] = ("level_share", lambda value: number(value, form="{:.0%}"))
        caption += " Level's share needs a rise from T that exceeds the SD over seeds."
    rows = [
        (detector, corpus, *(show(own[key]) for key, show in columns.values()))
        for detector, corpus, own in _pairs(results["steps_between"])
    ]
    return Table(caption, ("Detector", "Corpus", *columns), rows, 2)


def _vocoders(results: Results) -> Iterator[Block]:
    rows = _pairs(results["eer"])
    names = [name for name in _names(rows) if name == "V" or name.startswith(OTHER_VOCODER)]
    if set(names) - {"V"}:
        yield _eers("EER in percent of each vocoder's copies.", "Detector", rows, names)


def _directions(measures: Results) -> list[str]:
    return [
        f"{name}, {'higher' if own['higher_is_better'] else 'lower'} is better"
        for name, own in measures.items()
    ]


def _quality(results: Results) -> Iterator[Block]:
    if not results.get("quality"):
        return
    rows = [
        (corpus, name, *(plus_minus(figure, 1, 3) for figure in own.values()))
        for corpus, name, own in _pairs(results["quality"])
    ]
    caption = "Mean ± sample SD of each seed's figure for the corpus."
    yield Table(caption, ("Corpus", "Condition", *_directions(results["measures"])), rows, 2)
    for name, own in results["measures"].items():
        yield f"{name}: {own['method']}."


def _adaptation(results: Results) -> Iterator[Block]:
    if not (found := results.get("adaptation")):
        return
    for name, own in found["data"].items():
        yield (
            f"{name}: {own['pairs']} pairs of {own['speakers']} speaker(s), with no T clips. The "
            f"generated clips were {own['level_gap']:+.2f} dB from the genuine ones, which got "
            f"{own['level_correction']:+.2f} dB."
        )
    rows = _pairs({name: own["eer"] for name, own in found["runs"].items()})
    caption = (
        f"EER in percent of {found['detector']}, as mean ± sample SD over {len(found['seeds'])} "
        "training seeds, each averaged over the generation seeds."
    )
    yield _eers(caption, "Adaptation", rows, _names(rows))
    kept = {name: own["benchmarks"] for name, own in found["runs"].items()}
    if benchmarks := list(next(iter(kept.values()))):
        yield Table(
            "Retention: EER in percent on earlier benchmarks, over the training seeds.",
            ("Adaptation", *benchmarks),
            [(name, *map(plus_minus, own.values())) for name, own in kept.items()],
        )
