"""Fusion as a function. It imports what it needs when called, so start-up stays quick."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from earmark.api import PathLike, open_bundle, open_dataset

if TYPE_CHECKING:
    from earmark_data.dataset import Dataset
    from earmark_models.bundle import Bundle


def fuse(
    bundles: Sequence[PathLike | Bundle],
    dataset: PathLike | Dataset,
    out: PathLike,
    name: str | None = None,
    prior: float = 0.5,
    max_false_alarms: float | None = None,
    channel: str | None = None,
    device: str | None = None,
) -> Bundle:
    """Write one calibrated bundle that weighs the scores of several."""
    from earmark_audio.channels import Channel
    from earmark_evaluation.fusing import fuse_bundles

    members = [open_bundle(bundle, device) for bundle in bundles]
    through = Channel(channel) if channel else None
    return fuse_bundles(
        members, open_dataset(dataset), Path(out), name, prior, max_false_alarms, through
    )
