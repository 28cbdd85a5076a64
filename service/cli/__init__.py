"""The `rbm` command. Whatever is slow to import is imported late, so that `--help` stays quick."""

import io
import os
import sys

from cyclopts import App, CycloptsError, Parameter

from service.cli import arguments, datasets, inference, jobs, models, processes, tables, training
from service.cli.connection import CommandError, ExitCode, explain
from service.cli.output import printable, tell
from service.client import ClientError

EPILOGUE = "Client commands call the service at RBM_URL (http://127.0.0.1:8000), with RBM_API_KEY if set."


def _describe_misuse(error: CycloptsError) -> object:
    from rich.text import Text

    return Text(f"rbm: {printable(str(error))} See --help.")


app = App(
    name="rbm",
    help="Train and serve restricted Boltzmann machines and deep belief nets.",
    help_epilogue=EPILOGUE,
    help_format="plaintext",  # Markdown's parser takes longer to import than all the rest
    error_formatter=_describe_misuse,
    default_parameter=Parameter(negative=()),
)
for command in (
    processes.serve,
    processes.worker,
    processes.backup,
    processes.restore,
    training.train,
    inference.predict,
    inference.read,
    inference.encode,
    tables.inpaint,
    tables.score,
    tables.sample,
    models.weights,
    models.log_z,
    arguments.options,
):
    app.command(command)
for family in (jobs.app, models.app, datasets.app):
    app.command(family)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A line at a time keeps results in order with messages, and shows a closed pipe at once.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(sys.argv[1:])
    except CommandError as error:
        tell(f"rbm: {error}")
        sys.exit(error.exit_code)
    except ClientError as error:
        message, exit_code = explain(error)
        tell(f"rbm: {message}")
        sys.exit(exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        sys.exit(ExitCode.CLOSED_PIPE)
    except OSError as error:
        tell(f"rbm: {error.filename}: {error.strerror}." if error.filename else f"rbm: {error}")
        sys.exit(ExitCode.FAILED)
