"""The `rbm` command."""

from cyclopts import App

from service.cli import processes

app = App(name="rbm", help="Train and serve restricted Boltzmann machines and deep belief nets.")
app.command(processes.serve)
app.command(processes.worker)


def main() -> None:
    app()
