"""The audit as a function. It imports what it needs when called, so start-up stays quick."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmark.api import PathLike, open_bundle, open_dataset

if TYPE_CHECKING:
    from earmark_data.dataset import Dataset
    from earmark_models.bundle import Bundle


def audit(
    bundles: PathLike | Bundle | Sequence[PathLike | Bundle],
    data: PathLike | Dataset,
    out: PathLike,
    config: PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run or resume an audit, and return what its `results.json` holds.

    The first bundle is the one that the others are compared with. `settings` are the fields of
    `earmark_audit.settings.Settings`, and replace the keys of `config`.
    """
    dataset = open_dataset(data)

    from earmark_audit.run import run_audit
    from earmark_audit.settings import read_settings
    from earmark_models.bundle import Bundle

    chosen = read_settings(Path(config) if config else None, settings)
    given = [bundles] if isinstance(bundles, PathLike | Bundle) else bundles
    opened = [open_bundle(bundle, device) for bundle in given]
    return run_audit(opened, dataset, Path(out), chosen, overwrite)
