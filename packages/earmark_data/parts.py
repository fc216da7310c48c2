"""Long work in parts, which outlive a killed run and are shared among a job's processes."""

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from earmark_core.errors import EarmarkError
from earmark_core.files import atomic, digest, remove, work_folder
from earmark_core.progress import progress

log = logging.getLogger(__name__)

Value = TypeVar("Value")
Advance = Callable[[int], None]

_MARKER = ".earmark-parts"
_PORTS = range(15_000, 25_000)
_TO_MEET = timedelta(minutes=10)
_TO_FINISH = timedelta(days=30)  # shares may be uneven; a process that dies is noticed at once
_meetings = itertools.count()


@dataclass(frozen=True)
class Ranks:
    """This process's place in its job. By default it is alone."""

    rank: int = 0
    count: int = 1
    local_rank: int = 0
    group: Any = None

    def device(self, name: str | None) -> str | None:
        """One GPU for each local rank, unless the user named another device."""
        if self.count == 1 or name not in (None, "cuda") or not torch.cuda.is_available():
            return name
        number = self.local_rank % torch.cuda.device_count()  # SLURM may show a task only its own
        torch.cuda.set_device(number)
        return f"cuda:{number}"

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, once all have come this far."""
        values = [value] * self.count
        if self.count > 1:
            try:
                dist.all_gather_object(values, value, self.group)
            except RuntimeError:
                raise EarmarkError(
                    "another process of this job has stopped; run the command again to go on"
                ) from None
        return values


ALONE = Ranks()


def launched() -> Ranks:
    """The place that torchrun or srun gave this process, which has met no other yet."""
    launchers = [("RANK", "WORLD_SIZE", "LOCAL_RANK")]
    # A batch script has SLURM_NTASKS too, and `srun --pty` runs its shell in only one task.
    if "SLURM_PTY_PORT" not in os.environ:
        launchers.append(("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"))
    for names in launchers:
        if all(name in os.environ for name in names):
            return Ranks(*(int(os.environ[name]) for name in names))
    return ALONE


@contextmanager
def join_ranks(wanted: bool = True) -> Iterator[Ranks]:
    """Meet the job's other processes, which must all call this. Only small messages pass."""
    own = launched()
    if not wanted or own.count == 1:
        yield ALONE
        return
    with ExitStack() as stack:
        if not dist.is_initialized():
            _meet(own)
            stack.callback(dist.destroy_process_group)
        group = dist.new_group(backend="gloo", timeout=_TO_FINISH)
        stack.callback(dist.destroy_process_group, group)
        yield Ranks(own.rank, own.count, own.local_rank, group)


def _meet(own: Ranks) -> None:
    """Each meeting has its own keys in the store, where those of the last one are still found."""
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
    try:
        store = dist.PrefixStore(f"earmark/{attempt}/{next(_meetings)}", _store(own))
        dist.init_process_group("gloo", None, _TO_MEET, own.count, own.rank, store)
    except (RuntimeError, ValueError) as error:
        raise EarmarkError(f"the job's {own.count} processes could not meet: {error}") from None


@cache
def _store(own: Ranks) -> dist.Store:
    address = "env://"
    if "RANK" not in os.environ:  # srun, unlike torchrun, names no meeting place
        from lightning.fabric.plugins.environments import SLURMEnvironment

        nodes = os.environ.get("SLURM_STEP_NODELIST", "127.0.0.1")
        host = os.environ.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes)
        step = digest(os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_STEP_ID"))
        port = os.environ.get("MASTER_PORT") or _PORTS[int(step, 16) % len(_PORTS)]
        address = f"tcp://{host}:{port}"
    return next(dist.rendezvous(address, own.rank, own.count, timeout=_TO_MEET))[0]


class WorkPart(NamedTuple):
    """`key` must change with whatever changes the result. `size` counts for the progress bar."""

    key: str
    size: int


@contextmanager
def in_parts(
    folder: Path,
    parts: Sequence[WorkPart],
    make: Callable[[int, Path, Advance], object],
    description: str,
    ranks: Ranks = ALONE,
) -> Iterator[list[Path]]:
    """Yield every part's file or folder, on every rank, after making those that are missing.

    `make` gets a part's number, the path to write, and a function that advances the bar. Cut the
    parts without regard to the ranks, and any number of them gives and resumes the same result.
    `folder` must be on storage that all ranks see. It is removed once the block has succeeded on
    all of them, so let rank 0 write the final output inside the block.
    """
    names = [f"part-{number:06d}-{digest(part.key)}" for number, part in enumerate(parts)]
    if len(set(ranks.gather(digest(names, str(folder.resolve()))))) > 1:
        raise EarmarkError("the processes of this job were given different work or outputs")
    with ExitStack() as stack:
        found: set[str] = set()
        if ranks.rank == 0:
            own_files = stack.enter_context(work_folder(folder, _MARKER))
            found = {path.name for path in folder.iterdir()}
        found = ranks.gather(found)[0]  # one view of what is done, while others may be writing
        if not all(ranks.gather((folder / _MARKER).exists())):
            raise EarmarkError(f"{folder} must be on storage that all processes share")
        missing = [number for number, name in enumerate(names) if name not in found]
        if ranks.rank == 0 and (done := len(parts) - len(missing)):
            log.info("%d of %d parts are done already in %s", done, len(parts), folder)
        share = missing[ranks.rank :: ranks.count]
        title = description + (f" (1 of {ranks.count} processes)" if ranks.count > 1 else "")
        with progress(title, sum(parts[n].size for n in share), ranks.rank > 0) as advance:
            for number in share:
                with atomic(folder / names[number]) as scratch:
                    make(number, scratch, advance)
        ranks.gather(None)
        yield [folder / name for name in names]
        ranks.gather(None)
        if ranks.rank == 0:
            for path in [path for path in folder.iterdir() if path.name not in own_files]:
                remove(path)  # the marker goes last, so that a kill now leaves no strange folder
    if ranks.rank == 0:
        remove(folder)
