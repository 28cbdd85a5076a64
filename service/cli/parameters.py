"""Parameters that several commands have."""

from typing import Annotated

from cyclopts import Parameter, validators

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON, for programs.", show_default=False)]
Limit = Annotated[
    int | None, Parameter(help="Only this many of the newest.", validator=validators.Number(gte=1))
]
ModelArgument = Annotated[str, Parameter(help="A model's id or name.")]
ModelOption = Annotated[str, Parameter(alias="-m", help="A model's id or name.")]
Name = Annotated[str | None, Parameter(help="A name to give it, or to move to it.")]
Switch = Annotated[bool, Parameter(show_default=False)]
