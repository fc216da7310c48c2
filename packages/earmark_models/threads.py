"""Giving each processor core its own piece of work.

Torch splits every operation over all cores, which then wait for each other thousands of times
a clip, and far longer on a busy machine. Whole clips on single threads never wait.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def is_cpu_inference(device: torch.device) -> bool:
    return device.type == "cpu" and not (
        torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    )


def gradients_only_for(*tensors: torch.Tensor) -> torch.set_grad_enabled:
    """Lets the frozen part of a model that is training take its fast path."""
    needed = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return torch.set_grad_enabled(needed)


@contextmanager
def worker_pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that divide between them the cores that torch may use."""
    cores = torch.get_num_threads()

    def share_cores() -> None:
        torch.get_num_threads()  # a thread's first call would undo the next line
        torch.set_num_threads(cores // workers)

    try:
        with ThreadPoolExecutor(workers, initializer=share_cores) as pool:
            yield pool
    finally:
        torch.set_num_threads(cores)  # the default for threads that start later


def spread(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map without gradients, on the cores that torch may use. Put the largest items first."""
    workers, inference = min(torch.get_num_threads(), len(items)), torch.is_inference_mode_enabled()
    # Once it has freed a block this large, glibc keeps smaller ones for reuse, and does not
    # return them to the system only to fault their pages in again.
    torch.empty(31 * 2**20, dtype=torch.uint8)

    def run(item: Item) -> Result:
        with torch.inference_mode(inference), torch.no_grad():
            return function(item)

    if workers < 2:
        return [run(item) for item in items]
    with worker_pool(workers) as pool:
        return list(pool.map(run, items))
