"""Euler integration with exact gradients, in the memory of one step."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

Field = Callable[[Tensor, Tensor, Tensor], Tensor]  # of the state, the context and the step's row

# F5-TTS takes these 32nds of the way, and not even steps, for 5, 6, 7, 10, 12 and 16 steps.
_PRUNED = {
    len(grid) - 1: grid
    for grid in (
        (0, 2, 4, 8, 16, 32),
        (0, 2, 4, 6, 8, 16, 32),
        (0, 2, 4, 6, 8, 16, 24, 32),
        (*range(0, 8, 2), *range(8, 33, 4)),
        (*range(0, 16, 2), *range(16, 33, 4)),
        (*range(8), *range(8, 16, 2), *range(16, 33, 4)),
    )
}


def time_grid(steps: int, sway: float) -> list[float]:
    """Times from 0 to 1. A negative `sway` crowds them towards the noise."""
    points = _PRUNED.get(steps, range(steps + 1))
    shares = (point / points[-1] for point in points)
    return [share + sway * (math.cos(math.pi / 2 * share) - 1 + share) for share in shares]


def integrate(
    field: Field,
    start: Tensor,
    context: Tensor,
    rows: Tensor,
    sizes: Sequence[float],
    weights: Sequence[Tensor],
    backprop_steps: int | None = None,
) -> Tensor:
    """The state after `state += sizes[k] * field(state, context, rows[k])` for each k.

    Only the states are kept: the backward pass runs each step again, from the last to the first,
    so `field` must draw no random numbers. Gradients reach `context`, `rows` and the `weights`
    that `field` uses, through all steps or only the last `backprop_steps`.
    """
    first = 0 if backprop_steps is None else max(0, len(sizes) - backprop_steps)
    learnt = [weight for weight in weights if weight.requires_grad]
    return _Euler.apply(field, sizes, first, start, context, rows, *learnt)


class _Euler(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        field: Field,
        sizes: Sequence[float],
        first: int,
        state: Tensor,
        context: Tensor,
        rows: Tensor,
        *weights: Tensor,
    ) -> Tensor:
        ctx.field, ctx.sizes, ctx.weights, ctx.states = field, sizes, weights, {}
        ctx.save_for_backward(context, rows, *weights)  # so that a change to a weight is noticed
        for step, size in enumerate(sizes):
            if step >= first:
                ctx.states[step] = state
            state = state + size * field(state, context, rows[step])
        return state

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, adjoint: Tensor) -> tuple[Tensor | None, ...]:
        context, rows = (tensor.detach() for tensor in ctx.saved_tensors[:2])
        shared = [context.requires_grad_(), *ctx.weights]
        totals: dict[int, Tensor] = {}
        of_rows = torch.zeros_like(rows)
        for step in reversed(ctx.states):
            state, row = (own.detach().requires_grad_() for own in (ctx.states[step], rows[step]))
            with torch.enable_grad():
                velocity = ctx.field(state, context, row)
            of_state, of_rows[step], *others = torch.autograd.grad(
                velocity, [state, row, *shared], ctx.sizes[step] * adjoint, allow_unused=True
            )
            adjoint = adjoint + of_state
            found = {place: own for place, own in enumerate(others) if own is not None}
            totals = totals or {place: torch.zeros_like(shared[place]) for place in found}
            torch._foreach_add_([totals[place] for place in found], [*found.values()])
            del others, found  # a second set of weight gradients
        of_context, *of_weights = map(totals.get, range(len(shared)))
        of_start = adjoint if 0 in ctx.states else None
        return None, None, None, of_start, of_context, of_rows, *of_weights
