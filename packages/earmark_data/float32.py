"""Keeping float32 whole on GPUs."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

_turn = Lock()
_found: list[list[str]] = []  # on entering each open block; the settings are the whole process's


@contextmanager
def whole_float32() -> Iterator[None]:
    """cuDNN would round to TF32 in kernels that it picks by shape, so a batch would move scores."""
    from torch.backends import cudnn

    layers: list[Any] = [cudnn.conv, cudnn.rnn]  # type: ignore[attr-defined]
    with _turn:
        _found.append([own.fp32_precision for own in layers])
        for own in layers:
            own.fp32_precision = "ieee"
    try:
        yield
    finally:
        with _turn:  # whichever thread leaves last puts back what the first one found
            for own, precision in zip(layers, _found.pop(), strict=True):
                own.fp32_precision = precision
