"""`earmark inspect` and the `earmark dataset` commands as functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmark.api import PathLike, open_dataset

if TYPE_CHECKING:
    from earmark_data.conditions import Condition
    from earmark_data.dataset import Dataset
    from earmark_evaluation.inputs import Sources

SHARES = {"train": 0.8, "dev": 0.1, "test": 0.1}


def inspect(datasets: Sources) -> dict[str, Any]:
    """What datasets, or folders of splits, hold and share, as `earmark inspect --json` has it."""
    from earmark_data.dataset import open_splits
    from earmark_data.inspecting import inspect_datasets
    from earmark_evaluation.inputs import as_list

    return inspect_datasets([split for given in as_list(datasets) for split in open_splits(given)])


def filter(
    dataset: PathLike | Dataset, out: PathLike, where: Condition | Sequence[Condition]
) -> Dataset:
    """The clips that meet all conditions: text such as "label=spoof", or Polars expressions."""
    from earmark_data.conditions import Condition
    from earmark_data.views import filter_dataset

    conditions = [where] if isinstance(where, Condition) else where
    return filter_dataset(open_dataset(dataset), conditions, Path(out))


def mix(
    datasets: Sources,
    out: PathLike,
    weights: Sequence[float] | None = None,
    clips: int | None = None,
    seed: int = 0,
) -> Dataset:
    """All the clips, or a seeded draw in which each dataset has its weight's share of them."""
    from earmark_data.views import mix_datasets
    from earmark_evaluation.inputs import as_list

    opened = [open_dataset(dataset) for dataset in as_list(datasets)]
    return mix_datasets(opened, Path(out), weights, clips, seed)


def split(
    dataset: PathLike | Dataset,
    out: PathLike,
    shares: Mapping[str, float] = SHARES,
    by: str = "speaker",
    seed: int = 0,
) -> dict[str, Dataset]:
    """Datasets by name, of which no two share a value of `by`, a group or a recording."""
    from earmark_data.views import split_dataset

    return split_dataset(open_dataset(dataset), shares, Path(out), by, seed)
