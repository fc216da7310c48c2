"""How one kind of released checkpoint becomes a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from earmark_models.component import Component
from earmark_models.weights import read_weights


@dataclass(frozen=True)
class Importer:
    build: Callable[..., Component]
    adapt: Callable[[Mapping[str, Tensor]], dict[str, Tensor]]
    corpus: str = ""  # what the official release was trained on
    speakers: Sequence[str] = ()
    read: Callable[[Path], Mapping[str, Tensor]] = read_weights
    # The arguments of `build`, from what lies beside the checkpoint. It gets `files` by name:
    # those that a user may give, each a path or None.
    arguments: Callable[..., Mapping[str, Any]] | None = None
    files: Sequence[str] = ()
