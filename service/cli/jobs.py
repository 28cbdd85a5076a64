"""`rbm jobs`."""

from typing import Annotated

from cyclopts import App, Parameter

from service.cli import following
from service.cli.arguments import AsJson, Limit
from service.cli.connection import InterruptedCommandError, connect
from service.cli.output import local_time, print_list, print_outcome, print_record
from service.client import Record, route

app = App(name="jobs", help="List, show, follow, cancel and delete jobs.")

JobArgument = Annotated[str, Parameter(help="A job's id.")]


@app.default
@app.command(name="list")
def list_jobs(
    *, status: str | None = None, kind: str | None = None, limit: Limit = None, as_json: AsJson = False
) -> None:
    """List jobs, newest first.

    Parameters
    ----------
    status
        Only jobs in this state, such as running or failed.
    kind
        Only jobs of this kind, such as training or log_z.
    """
    found = connect().items("jobs", limit, status=status, kind=kind)
    print_list(found, ("ID", "KIND", "STATUS", "DONE", "CREATED", "OUTCOME"), map(_row, found), as_json)


@app.command
def show(job: JobArgument, /, *, as_json: AsJson = False) -> None:
    """Show a job's status, request and result."""
    print_record(connect().job(job), as_json)


@app.command
def follow(job: JobArgument, /, *, as_json: AsJson = False) -> None:
    """Show a job's progress, and then its result. Ctrl-C leaves it running."""
    client = connect()
    try:
        following.print_ended_job(following.follow(client, client.job(job)), as_json)
    except KeyboardInterrupt:
        raise InterruptedCommandError(f"The job goes on; `rbm jobs cancel {job}` stops it.") from None


@app.command
def cancel(job: JobArgument, /, *, as_json: AsJson = False) -> None:
    """Stop a queued or running job."""
    print_outcome(connect().cancel(job), f"Cancelled {job}.", as_json)


@app.command
def delete(job: JobArgument, /, *, as_json: AsJson = False) -> None:
    """Delete an ended job. A model that it trained stays."""
    connect().send("DELETE", route("jobs", job))
    print_outcome({"deleted": job}, f"Deleted {job}.", as_json)


def _row(job: Record) -> tuple[object, ...]:
    result = job["result"] or {}
    outcome = job["error"] or result.get("log_z", result.get("model"))
    done = f"{job['progress']['fraction']:.0%}"
    return job["id"], job["kind"], job["status"], done, local_time(job["created_at"]), outcome
