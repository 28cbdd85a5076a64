"""Weka's ARFF: a declaration for each column, then dense or sparse rows."""

import re
from dataclasses import replace
from typing import IO

import numpy as np

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import quoted
from rbm_engine.files.limits import Limits
from rbm_engine.files.text import numbered_lines
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources.frames import sheet_of_rows

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def read_arff(file: IO[bytes], limits: Limits) -> Sheet:
    """The weights that rows may have are not used."""
    lines = ((n, tokens) for n, text in numbered_lines(file) if (tokens := _tokens(text)))
    names: list[str] = []
    nominal, zeros = set(), []
    for number, (keyword, *rest) in lines:
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@attribute":
            if len(rest) < 2 or rest[1].lower() == "relational":
                raise InvalidInputError(f"Line {number} declares no plain attribute. Save a flat table.")
            nominal |= {len(names)} if rest[1] == "{" else set()
            names.append(_unquoted(rest[0]))
            zeros.append(rest[2] if rest[1] == "{" else "0")  # what a sparse row leaves unwritten
    rows, numbers = [], []
    for number, cells in lines:
        if cells[0] == "{":
            pairs = cells[1 : cells.index("}")]
            cells = zeros.copy()
            for index, cell in zip(pairs[::2], pairs[1::2], strict=True):
                cells[int(index)] = cell
        elif cells[-3::2] == ["{", "}"]:
            cells = cells[:-3]
        if len(cells) != len(names):
            raise InvalidInputError(
                f"Line {number} has {len(cells)} values, but there are {len(names)} attributes: "
                f"{quoted(','.join(cells))}. Quote any value that has a space or a comma."
            )
        rows.append([_unquoted(cell) if cell[0] in "'\"" else cell for cell in cells])
        numbers.append(number)
        limits.check("max_array_values", len(rows) * len(names), "The number of values so far")
    sheet = sheet_of_rows(rows, names)
    return replace(sheet, lines=np.array(numbers), categorical=frozenset(nominal), stated_decimal="point")


def _tokens(line: str) -> list[str]:
    tokens: list[str] = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
