"""A job's progress on standard error: a bar in a terminal, and a line for each stage elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

from service.cli.output import Record, printable, tell


@contextmanager
def progress_display() -> Iterator[Callable[[Record], None]]:
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _StageLines()
        return
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description:<12}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[left]}", markup=False),
    )
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=1, left="")
        yield lambda progress: bar.update(
            task,
            description=printable(progress["stage"]),
            completed=progress["fraction"],
            left=_time_left(progress["eta_seconds"]),
        )


def _time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"{timedelta(seconds=round(seconds))} left"


class _StageLines:
    def __init__(self) -> None:
        self._stage = None

    def __call__(self, progress: Record) -> None:
        if progress["stage"] != self._stage:
            self._stage = progress["stage"]
            tell(f"{progress['fraction']:4.0%}  {self._stage}")
