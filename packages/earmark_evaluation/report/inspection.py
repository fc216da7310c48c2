"""The tables of `earmark inspect`, and the counts that end a command which makes datasets."""

from collections.abc import Mapping, Sequence
from typing import Any

from earmark_core.errors import some
from earmark_evaluation.report.blocks import Table, number

Facts = Mapping[str, Any]


def counts_table(datasets: Sequence[Facts]) -> Table:
    keys = ("dataset", "bonafide", "spoof", "unlabelled", "skipped")
    return Table(
        "",
        ("Dataset", "Bona fide", "Spoof", "No label", "Skipped", "Minutes"),
        [(*(own[key] for key in keys), f"{own['seconds'] / 60:.1f}") for own in datasets],
    )


def inspection_tables(found: Facts) -> list[Table]:
    datasets = found["datasets"]
    tables = [
        counts_table(datasets),
        Table(
            "",
            ("Dataset", "Hz (clips)", "Shortest s", "Median s", "Longest s", "Speakers", "Repeats"),
            [
                (
                    own["dataset"],
                    some(f"{rate} ({count})" for rate, count in own["sample_rates"].items()),
                    *(number(value, form="{:.2f}") for value in own["durations"].values()),
                    len(own["speakers"]),
                    own["duplicates"]["clips"],
                )
                for own in datasets
            ],
            text_columns=2,
        ),
        Table(
            "",
            ("Attack", *(own["dataset"] for own in datasets)),
            [
                (attack, *(own["attacks"].get(attack, 0) for own in datasets))
                for attack in sorted({attack for own in datasets for attack in own["attacks"]})
            ],
        ),
        Table(
            "Recordings that a dataset holds more than once",
            ("Dataset", "Such as", "Recordings", "With both labels"),
            [
                (own["dataset"], *_repeats(own["duplicates"]))
                for own in datasets
                if own["duplicates"]["recordings"]
            ],
            text_columns=2,
        ),
        Table(
            "What two datasets share",
            ("Dataset", "Dataset", "Such as", "Recordings", "With both labels", "Speakers"),
            [(*own["datasets"], *_repeats(own), len(own["speakers"])) for own in found["shared"]],
            text_columns=3,
        ),
    ]
    return [table for table in tables if table.rows]


def _repeats(found: Facts) -> tuple[str, int, int]:
    example = " = ".join(found["examples"][0]) if found["examples"] else ""
    return example, found["recordings"], found["with_both_labels"]
