"""The study's results as the paper's five tables, and those that its text quotes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from earmark_data.splicing import FAKE_SPLICE, GENUINE_SPLICE, HOST
from earmark_evaluation.report.blocks import Block, Section, Table, number, percent
from earmark_evaluation.report.plots import lines
from earmark_localisation.controls import EXCESS
from earmark_localisation.figures import EER_POINT, MAIN_POINTS, POINTS
from earmark_studies.spread import plus_minus

Results = Mapping[str, Any]

TITLE = "Partial-spoof localisation"
_EVENTS = {"event_precision": "Event P", "event_recall": "Event R", "event_f1": "Event F1"}
_EVENTS |= {"short_event_recall": "Short R"}
_FRAMES = {"frame_eer": "Frame EER", "frame_f1": "Frame F1", "frame_recall": "Frame R"}


def sections(results: Results) -> list[Section]:
    arms = {**results["layers"], **results["external"]}
    corpora = list(dict.fromkeys(corpus for own in arms.values() for corpus in own))
    found = [
        Section(
            "Table 1: layers and corpora",
            [
                f"Rates are in %, as mean ± sample SD over {len(results['seeds'])} seeds, and "
                f"frames last 20 ms. Layer {results['layer']} is best on dev.",
                _by_corpus("Frame EER", arms, corpora, "frame_eer"),
                _by_corpus(
                    "Frame false alarms at the dev threshold",
                    arms,
                    corpora,
                    "frame_false_alarm_rate",
                ),
                _by_corpus("Frame misses at the dev threshold", arms, corpora, "frame_miss_rate"),
                _by_corpus("Utterance EER", arms, corpora, "eer"),
            ],
        ),
        Section(
            "Table 2: localisation",
            _localisation(results["localisation"], results["control_layer"]),
        ),
        Section("Table 3: temporal anchors", _localisation(results["anchors"], results["layer"])),
    ]
    for name, controls in results["controls"].items():
        found.append(
            Section(f"Tables 4 and 5: splice controls on {name}", list(_controls(controls)))
        )
    return found


def _by_corpus(caption: str, arms: Results, corpora: Sequence[str], key: str) -> Table:
    rows = [
        (name, *(plus_minus(own[corpus][key]) if corpus in own else "" for corpus in corpora))
        for name, own in arms.items()
    ]
    return Table(caption, ("System", *corpora), rows)


def _localisation(arms: Results, layer: int) -> list[Block]:
    def events(figures: Results) -> list[str]:
        return [
            *(plus_minus(figures[k]) for k in _EVENTS),
            plus_minus(figures["boundary_error"], 1000, 1),
        ]

    tested = {name: own["test"] for name, own in arms.items()}
    header = (*_EVENTS.values(), "Boundary error (ms)")
    rows = [
        (
            name,
            plus_minus(arms[name]["dev"]["frame_eer"]),
            *(plus_minus(own[k]) for k in _FRAMES),
            *events(own),
        )
        for name, own in tested.items()
    ]
    moved = [
        (name, kind.replace("_", " "), *events(own[kind]))
        for kind in ("proposals", "label_informed_shift")
        for name, own in tested.items()
        if kind in own
    ]
    notes = [
        f"{name}: {own['unaligned']['mean']:.0f} unaligned test clips used the 80 ms grid."
        for name, own in tested.items()
        if own["unaligned"]["mean"]
    ]
    caption = f"Test, layer {layer}, at the dev EER threshold. Short events last under 100 ms."
    shifts = "Events with their ends moved by at most 200 ms: by the offset head, or by the labels."
    tables: list[Block] = [
        Table(caption, ("Arm", "Dev frame EER", *_FRAMES.values(), *header), rows),
        Table(shifts, ("Arm", "Moved by", *header), moved, text_columns=2),
    ]
    return [*tables, *notes] if arms else []


def _controls(controls: Results) -> Iterator[Block]:
    arms = controls["arms"]
    yield (
        f"{controls['cases']} cases from {controls['speakers']} speakers. G and GG are false "
        "alarms on the untouched and the genuinely spliced core; GF is misses on the fake one."
    )
    roles = (HOST, GENUINE_SPLICE, FAKE_SPLICE, f"{FAKE_SPLICE}-50")
    caption, header = "At the dev EER threshold.", ["Arm", *roles, "GG/GF AUC"]
    rows = [
        [
            name,
            *(plus_minus(own["points"][EER_POINT][r]) for r in roles),
            plus_minus(own["auc"], 1, 4),
        ]
        for name, own in arms.items()
    ]
    if (matched := controls["matched_false_alarms"]) is not None:
        caption += (
            f" The last column sets each model's threshold on these cases, to {percent(matched)} "
            "GG false alarms."
        )
        header.append("GF at equal GG")
        for row, own in zip(rows, arms.values(), strict=True):
            row.append(plus_minus(own["matched_misses"]))
    yield Table(caption, header, rows)
    columns = [(point, key) for point in MAIN_POINTS[1:] for key in (EXCESS, FAKE_SPLICE)]
    yield Table(
        "At thresholds that flag 1% and 5% of dev's genuine frames. GG excess is GG less G.",
        ("Arm", *(f"{key}, {point}" for point, key in columns)),
        [
            (name, *(plus_minus(own["points"][p][k]) for p, k in columns))
            for name, own in arms.items()
        ],
    )
    curves = {
        name: tuple(
            [100 * own["points"][p][k]["mean"] for p in POINTS]
            for k in (GENUINE_SPLICE, FAKE_SPLICE)
        )
        for name, own in arms.items()
    }
    caption = "The trade, as the dev false alarm rate goes from 0.1% to 20%."
    yield lines(caption, curves, "GG false alarms (%)", "GF misses (%)")  # type: ignore[arg-type]
    yield Table(
        "Differences in points, with 95% intervals from 2,000 paired draws of speakers and seeds. "
        "They are undefined with fewer than five speakers.",
        ("Contrast", "Threshold", "Measure", "Difference", "p", "Holm p"),
        [
            (
                *(row[key] for key in ("contrast", "point", "measure")),
                number(row["estimate"], row["interval"], "{:+.2%}"),
                *(number(row[key]) for key in ("p_value", "holm")),
            )
            for row in controls["contrasts"]
        ],
        text_columns=3,
    )
