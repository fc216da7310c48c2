"""Every command and its Python equivalent, on small and large inputs, with their answers compared.

    python -m tools.benchmarks.commands [--only score 'stream eval'] [--work FOLDER]

A command is a new process with an empty cache. Its function runs in this process, which has
imported everything, so the two differ by the start-up. "Again" is the command once more, on the
last input, where it can find earlier work. Inputs come from the starter set, whose clips last
about 4 s. All models but AASIST are very small, so that the time is Earmark's own.
`live_calls` times `stream serve` and `replay`. `quickstart` only chains commands that are here.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import pkgutil
import re
import shlex
import shutil
import sys
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from earmark_core.errors import EarmarkError
from earmark_core.files import file_digest, to_json
from tools.benchmarks.scale import Cost, require, run

if TYPE_CHECKING:
    from tools.benchmarks.command_jobs import Job

LOG = Path("commands-benchmark.log")
ANSWERS = (".parquet", ".safetensors", ".tar", ".wav", ".rttm", ".html", ".tex")
RECORDS = ("calibrations", "stream-rules")
HEADER = ("Job", "Input", "Command, s", "Its CPU, s", "Peak MB", "Function, s", "Again, s")


class Timing(NamedTuple):
    amount: str
    command: Cost
    function: float
    again: float | None


def launch(work: Path, words: list[str]) -> Cost:
    with (work / LOG).open("w") as log:
        variables = os.environ | {"EARMARK_CACHE": str(work / "cache")}
        try:
            return run("-m", "earmark", *words, cwd=work, env=variables, stderr=log)
        except SystemExit as failure:
            raise SystemExit(f"{(work / LOG).read_text()}{failure}") from None


def start_afresh(changes: str | None) -> None:
    for path in (Path("cache"), Path("other"), *Path().glob("out*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    if changes:
        shutil.copytree(changes, "out")


def written() -> dict[str, str]:
    files = [path for top in Path().glob("out*") for path in (top, *top.rglob("*"))]
    return {
        str(path): file_digest(path)
        for path in files
        if path.is_file() and (path.suffix in ANSWERS or path.parent.name in RECORDS)
    }


def measure(job: Job, size: str, launcher: Executor) -> Timing:
    from tools.benchmarks.command_inputs import amount, need

    line, changes = (text.replace("IN/", f"{size}/") for text in (job.command, job.changes or ""))
    words = shlex.split(line)
    inputs = [*map(need, re.findall(rf"\b(?:{size}|models)/[\w.-]+", f"{line} {changes}"))]
    start_afresh(changes)
    cost, files, again = launcher.submit(launch, Path.cwd(), words).result(), written(), None
    if job.again is not None and size == job.sizes[-1]:
        again = launcher.submit(launch, Path.cwd(), words + job.again.split()).result().wall
        require(written() == files, f"a second run changed the answer: earmark {line}")

    start_afresh(changes)
    start = time.perf_counter()
    returned = job.function(Path(size))
    seconds = time.perf_counter() - start
    differing = sorted({name for name, _ in files.items() ^ written().items()})
    require(not differing, f"the function differs in {differing}: earmark {line}")
    if "--json" in words:
        whole = cost.output.startswith("[")  # and not a record on each line
        printed = [*map(json.loads, [cost.output] if whole else cost.output.splitlines())]
        ours, theirs = (to_json(job.stable(records)) for records in (printed, returned))
        require(ours == theirs, f"the function returns something else: earmark {line}")
    else:
        require(bool(files), f"nothing was written: earmark {line}")
    data = [path for path in inputs if path.parts[0] == size]
    return Timing(amount(data[0]) if data else "", cost, seconds, again)


def row(name: str, timings: list[Timing]) -> str:
    def cells(own: Timing) -> tuple[str, ...]:
        wall, cpu, megabytes, _ = own.command
        return own.amount, f"{wall:.1f}", f"{cpu:.1f}", f"{megabytes:,.0f}", f"{own.function:.2f}"

    again = timings[-1].again
    columns = map("; ".join, zip(*map(cells, timings), strict=True))
    return f"| {' | '.join([name, *columns, '' if again is None else f'{again:.1f}'])} |"


def report(name: str, job: Job, launcher: Executor) -> bool:
    """Print a job's row, or why it has none."""
    try:
        with redirect_stdout(quiet := StringIO()), redirect_stderr(quiet):
            timings = [measure(job, size, launcher) for size in job.sizes]
    except (SystemExit, EarmarkError) as failure:
        print(f"{name}: {failure}", file=sys.stderr)
        return False
    print(row(name, timings), flush=True)
    return True


def import_everything() -> None:
    import transformers

    assert transformers.Wav2Vec2Model
    for package in pkgutil.iter_modules():
        if package.name.startswith("earmark_"):
            folders = importlib.import_module(package.name).__path__
            for module in pkgutil.walk_packages(folders, f"{package.name}."):
                importlib.import_module(module.name)


def main() -> None:
    # Linux counts a parent's memory in its child's peak, so a small process starts the commands.
    # It imports this module too, and so the jobs are imported here.
    from tools.benchmarks.command_jobs import JOBS

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", metavar="JOB", help=f"or a first word: {[*JOBS]}")
    parser.add_argument("--work", type=Path, help="a folder that keeps the inputs for later runs")
    options = parser.parse_args()
    groups = {name: {name, name.split()[0]} for name in JOBS}
    if unknown := set(options.only or ()).difference(*groups.values()):
        parser.error(f"no job is called {min(unknown)!r}")
    import_everything()
    with (
        TemporaryDirectory() as temporary,
        ProcessPoolExecutor(1, get_context("spawn")) as launcher,
    ):
        launcher.submit(os.getpid).result()  # starts it while it can still find this module
        work = (options.work or Path(temporary)).resolve()
        if options.work and not (work / LOG).exists():
            require(not any(work.glob("*")), f"{work} holds other files")
        work.mkdir(parents=True, exist_ok=True)
        (work / LOG).touch()
        os.environ["EARMARK_CACHE"] = str(work / "cache")
        print(f"| {' | '.join(HEADER)} |", "|---|---|" + "--:|" * 5, sep="\n")
        chosen = [name for name in JOBS if groups[name] & set(options.only or [name])]
        with chdir(work):
            failures = [name for name in chosen if not report(name, JOBS[name], launcher)]
    require(not failures, f"these jobs failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
