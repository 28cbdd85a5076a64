"""Following a job: its progress, and then its result in words."""

import json
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from service.cli.connection import InterruptedCommandError
from service.cli.output import print_json, print_line, print_record, print_table, printable, tell
from service.client import UNFINISHED, Client, ClientError, Record, is_job, result_of

SPLITS = ("train", "validation", "test")


def run_to_end(client: Client, ask: Callable[[], Record]) -> Record:
    """What `ask` gives or, if that is a job, the job once it has ended. Ctrl-C cancels it."""
    answer: Record = {}
    try:
        with _interrupt_held():
            answer = ask()
        return follow(client, answer) if is_job(answer) else answer
    except KeyboardInterrupt:
        if not is_job(answer):
            raise
        raise InterruptedCommandError(_cancel(client, answer["id"])) from None


def run_for_result(client: Client, ask: Callable[[], Record]) -> Record:
    """What `ask` gives, whether at once or through a job."""
    return client.wait(run_to_end(client, ask))


def follow(client: Client, job: Record) -> Record:
    """The job once it has ended. Meanwhile a terminal gets a bar, and anything else a line for each stage."""
    if job["status"] not in UNFINISHED:
        return job
    tell(f"Following {job['id']}.")
    with _progress_bar() as bar:
        task, stage = bar.add_task("", total=1, left=""), None
        try:
            for latest in client.follow(job):
                job, progress = latest, latest["progress"]
                if bar.disable and progress["stage"] != stage:
                    tell(f"{progress['fraction']:4.0%}  {progress['stage']}")
                stage, seconds = progress["stage"], progress.get("eta_seconds")
                left = "" if seconds is None else f"{timedelta(seconds=round(seconds))} left"
                bar.update(task, description=printable(stage), completed=progress["fraction"], left=left)
        except ClientError as error:
            raise error.reworded(f"{error} `rbm jobs follow {job['id']}` carries on later.") from None
    return job


def _cancel(client: Client, job_id: str) -> str:
    try:
        client.cancel(job_id)
    except ClientError as error:
        return f"Could not cancel {job_id}. {error}"
    return f"Cancelled {job_id}."


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """Put off the first Ctrl-C: a job cannot be cancelled until the service has given its id."""
    pressed = threading.Event()

    def hold(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)
        tell("Waiting for the service's answer, to cancel. Press Ctrl-C again to leave now.")

    usual = signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed.is_set():
        raise KeyboardInterrupt


def _progress_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

    stage = TextColumn("{task.description:<12}", markup=False)
    columns = SpinnerColumn(), stage, BarColumn(), TaskProgressColumn(), "{task.fields[left]}"
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_interactive)


def print_ended_job(job: Record, as_json: bool) -> None:
    """JSON is the whole job, however it ended. One that did not succeed then raises."""
    if as_json:
        print_json(job)
    elif job["kind"] == "training":
        _print_training(result_of(job), job["request"]["name"])
    elif job["kind"] == "log_z":
        print_log_z(result_of(job))
    else:
        print_record(result_of(job), as_json=False)
    for warning in result_of(job).get("metrics", {}).get("warnings", []):
        tell(f"Warning: {warning['message']}")


def print_log_z(result: Record) -> None:
    if reading := result.get("reading"):
        arrays = ", ".join(f"{part} from {name!r}" for part, name in reading["arrays"].items())
        tell(" ".join(["Read a {} × {} matrix:".format(*reading["shape"]), f"{arrays}.", *reading["notes"]]))
    if result["method"] == "exact":
        print_line(f"log Z = {result['log_z']:.6f} (exact)")
    else:
        low, high = result["interval"]
        verdict = "" if result["reliable"] else ", unreliable"
        print_line(f"log Z = {result['log_z']:.3f} (estimated by AIS: {low:.3f} to {high:.3f}{verdict})")
    for doubt in result["doubts"]:
        tell(f"Warning: {doubt}")


def format_metric(name: str, value: float) -> str:
    return f"{value:.2%}" if name.endswith(("error_rate", "coverage")) else f"{value:.6f}"


def _print_sweep(runs: list[Record]) -> None:
    """Best first. A run that failed comes last, so the first has every measure that any has."""
    names = [name for name in runs[0] if name.startswith("validation_")]
    rows = [["RUN", *runs[0]["settings"], *map(str.upper, names), ""]]
    for run in runs:
        scores = (format_metric(n.removeprefix("validation_"), run[n]) if n in run else "" for n in names)
        note = run["failure"] or ("" if run.get("reliable", True) else "log Z is unreliable")
        rows.append([str(run["run"]), *map(json.dumps, run["settings"].values()), *scores, note])
    print_table(rows)


def _print_training(result: Record, name: str | None) -> None:
    if runs := result["metrics"].get("sweep"):
        _print_sweep(runs)
    named = f", named {name}," if name else ""
    print_line(f"Trained {result['model']}{named} in {result['seconds']:.1f} s.")
    splits = {split: metrics for split in SPLITS if (metrics := result["metrics"].get(split))}
    columns = list(dict.fromkeys(name for metrics in splits.values() for name in metrics))
    rows = [
        [split, *(format_metric(name, metrics[name]) if name in metrics else "" for name in columns)]
        for split, metrics in splits.items()
    ]
    print_table([["SPLIT", *map(str.upper, columns)], *rows])
