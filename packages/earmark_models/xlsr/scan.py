"""The linear recurrence of a state-space model, in a logarithmic number of plain operations."""

from typing import Any

import torch
from torch import Tensor


def linear_scan(decays: Tensor, inputs: Tensor) -> Tensor:
    """All states[t] = decays[t] * states[t - 1] + inputs[t], starting from zero."""
    return _Scan.apply(decays, inputs)


def _scan_in_place(decays: Tensor, states: Tensor) -> Tensor:
    """Join the steps in pairs, solve that half as long recurrence, and fill in between.

    It never divides by a product of decays, so their underflow does no harm.
    """
    if len(states) > 1:
        states[1::2].addcmul_(decays[1::2], states[:-1:2])
        _scan_in_place(decays[1::2] * decays[:-1:2], states[1::2])
        states[2::2].addcmul_(decays[2::2], states[1:-1:2])
    return states


class _Scan(torch.autograd.Function):
    """The gradient is the same recurrence run backwards, so no partial result is kept."""

    @staticmethod
    def forward(context: Any, decays: Tensor, inputs: Tensor) -> Tensor:
        states = _scan_in_place(decays, inputs.clone())
        context.save_for_backward(decays, states)
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        decays, states = context.saved_tensors
        of_inputs = _scan_in_place(decays.roll(-1, 0).flip(0), gradient.flip(0)).flip(0)
        of_decays = torch.zeros_like(of_inputs)
        torch.mul(of_inputs[1:], states[:-1], out=of_decays[1:])
        return of_decays, of_inputs
