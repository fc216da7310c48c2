"""What datasets hold and what they share, from their indexes alone."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import polars as pl

from earmark_core.labels import Label
from earmark_data.dataset import Dataset

_EXAMPLES = 5


def inspect_datasets(datasets: Sequence[Dataset]) -> dict[str, Any]:
    """As `earmark inspect --json` prints it. `shared` has the pairs with anything in common."""
    pairs = (_shared(first, second) for first, second in combinations(datasets, 2))
    return {
        "datasets": [{**counts(dataset), **_contents(dataset)} for dataset in datasets],
        "shared": [pair for pair in pairs if pair["recordings"] or pair["speakers"]],
    }


def counts(dataset: Dataset) -> dict[str, Any]:
    classes = {label.value: dataset.count(label) for label in Label}
    return {
        "dataset": str(dataset.path),
        "clips": len(dataset),
        **classes,
        "unlabelled": len(dataset) - sum(classes.values()),
        "skipped": len(dataset.skipped),
        "seconds": float(dataset.durations.sum()),
    }


def _contents(dataset: Dataset) -> dict[str, Any]:
    index, durations = dataset.index, pl.Series(dataset.durations)
    copies = _recordings(index.filter(pl.col("digest").is_duplicated()))
    return {
        "durations": {"min": durations.min(), "median": durations.median(), "max": durations.max()},
        "sample_rates": _tally(index["sample_rate"]),
        "speakers": _tally(index["speaker"]),
        "attacks": _tally(index["attack"]),
        "duplicates": {"clips": len(index) - index["digest"].n_unique(), **_repeats(copies)},
    }


def _shared(first: Dataset, second: Dataset) -> dict[str, Any]:
    def common(key: str) -> list[pl.DataFrame]:
        keys = [
            dataset.index.select("id", "label", "digest", "speaker") for dataset in (first, second)
        ]
        return [own.join(other, on=key, how="semi") for own, other in (keys, keys[::-1])]

    return {
        "datasets": [str(first.path), str(second.path)],
        "speakers": common("speaker")[0]["speaker"].unique().sort().to_list(),
        **_repeats(_recordings(pl.concat(common("digest")))),
    }


def _recordings(clips: pl.DataFrame) -> pl.DataFrame:
    both_labels = pl.col("label").drop_nulls().n_unique() > 1
    return clips.group_by("digest").agg("id", both_labels=both_labels, first=pl.col("id").min())


def _repeats(recordings: pl.DataFrame) -> dict[str, Any]:
    worst = recordings.sort(~pl.col("both_labels"), "first").head(_EXAMPLES)
    return {
        "recordings": len(recordings),
        "with_both_labels": int(recordings["both_labels"].sum()),
        "examples": worst["id"].list.head(_EXAMPLES).to_list(),
    }


def _tally(values: pl.Series) -> dict[str, int]:
    found = values.drop_nulls().value_counts().sort(values.name)
    return {str(value): count for value, count in found.iter_rows()}
