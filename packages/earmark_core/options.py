"""Settings from Python, as the options of a command."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from earmark_core.urls import Url


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """Datasets and bundles stand for their paths."""
    return [f"--{key}={_as_text(getattr(value, 'path', value))}" for key, value in options.items()]


def _as_text(value: Any) -> str:
    if isinstance(value, str | Path | Url):
        return _place(value)
    return json.dumps(value, default=lambda item: _place(getattr(item, "path", item)))


def _place(value: object) -> str:
    return value.with_secrets() if isinstance(value, Url) else str(value)
