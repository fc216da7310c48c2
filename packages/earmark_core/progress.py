"""Progress bars, on standard error so that results can be piped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress(
    description: str, total: int | None, hidden: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar by a number of items."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True, quiet=hidden)
    with Progress(*columns, console=console, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda count: bar.advance(task, count)
