"""An RBM's weights and biases, from the files that other programs save."""

import math
import re
import sys
from functools import partial

import numpy as np

from rbm_engine import model_file
from rbm_engine.core.arrays import Floats
from rbm_engine.core.rbm import RBM
from rbm_engine.data.inputs import describe
from rbm_engine.data.picture_shape import DIGIT_SIZES, picture_shape, square_shape
from rbm_engine.errors import EngineError, InvalidInputError
from rbm_engine.files.failures import blaming, listed, quoted
from rbm_engine.files.formats import Opened, PathLike, open_file, read_arrays
from rbm_engine.files.limits import Limits
from rbm_engine.files.npy import check_npz
from rbm_engine.model import Model
from rbm_engine.tables.cells import is_number, spell
from rbm_engine.tables.inference import counts_rows, is_id_heading
from rbm_engine.tables.options import Expected
from rbm_engine.tables.schema import require_finite
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources import read_sheet
from rbm_engine.tables.sources.layout import COMMENTS, EMPTY_ROWS
from rbm_engine.weights.arrays import WeightOptions, WeightReading, assemble_rbm

_NO_DOUBT_FROM = 8  # no trained unit has this many weights that count 0, 1, 2, ...


def read_rbm(
    path: PathLike, options: WeightOptions | None = None, limits: Limits | None = None
) -> tuple[RBM, WeightReading]:
    """A binary RBM in float64, and how it was read."""
    options, limits = options or WeightOptions(), limits or Limits()
    with open_file(path, limits, options.encoding) as opened:
        if (
            not options.array
            and opened.archive
            and {"meta.npy", "rbm0_weights.npy"} <= {*opened.archive.namelist()}
        ):
            rbm = _first_rbm(opened, limits)
            names = {part: f"rbm0_{part}" for part in ("weights", "visible_bias", "hidden_bias")}
            return rbm, WeightReading(shape=rbm.weights.shape, orientation="hidden_by_visible", arrays=names)
        if not opened.is_table:
            return assemble_rbm(read_arrays(opened, limits), options)
        matrix, notes = _read_matrix(opened, options, limits)
    rbm, reading = assemble_rbm({"table": matrix}, options)
    reading.notes += notes
    return rbm, reading


def read_weights_as_model(
    path: PathLike, options: WeightOptions, image_shape: tuple[int, int] | None, limits: Limits
) -> Model:
    """Another program's RBM as a model, which can encode, score, sample and be trained further."""
    with blaming("the file, which is not an exported model"):
        rbm, reading = read_rbm(path, options, limits)
    sizes = (math.prod(image_shape),) if image_shape else DIGIT_SIZES
    if reading.orientation is None:
        if rbm.hidden_units == rbm.visible_units:
            raise InvalidInputError(
                "The weights are square, so nothing shows which side is hidden. "
                "Set orientation to hidden_by_visible or visible_by_hidden."
            )
        is_turned = rbm.hidden_units in sizes and rbm.visible_units not in sizes
        reading.orientation = "visible_by_hidden" if is_turned else "hidden_by_visible"
        rbm = rbm.transposed().astype(np.float64) if is_turned else rbm
    width = rbm.visible_units
    if image_shape and width not in sizes:
        raise InvalidInputError(
            f"image_shape has {sizes[0]} pixels, but the RBM has {width} visible units. Check orientation."
        )
    # A hidden unit's weights are as smooth as the pictures that it learnt from.
    shape = image_shape or (square_shape(width) if width in sizes else picture_shape(rbm.weights))
    return Model(
        (rbm,),
        describe(width, shape, real_valued=False),
        request={"imported": reading.model_dump(mode="json")},
    )


def _read_matrix(opened: Opened, options: WeightOptions, limits: Limits) -> tuple[Floats, list[str]]:
    read = partial(read_sheet, opened, limits=limits, expected=Expected(is_exact=True))
    sheet = read(options)
    if options.header is None and (header := _counting_header(sheet)) not in (None, bool(sheet.names)):
        sheet = read(options.model_copy(update={"header": header}))
    if sheet.other_sheets:
        raise InvalidInputError(
            f"The workbook also has the sheets {listed(sheet.other_sheets)}, which could be biases. "
            "Save everything in one .npz, or set sheet to read only the weights."
        )
    # Between the rows, a comment can start another array, and an empty row is how pandas writes NaN.
    first, last = (0, 0) if sheet.lines is None else sheet.lines[[0, -1]]
    for lines in sheet.lines_left_out:
        inner = [
            n for n in lines.lines if first < n and (n < last or lines.reason not in (COMMENTS, EMPTY_ROWS))
        ]
        if inner:
            raise InvalidInputError(
                f"Line {inner[0]} is no row of weights. Remove it, or save several arrays as .mat or .npz."
            )
    columns = sheet.kept_columns(options.ignore_columns)
    names, notes = list(map(sheet.name, columns)), list(sheet.notes)
    if not options.ignore_columns and len(columns) > 1 and _names_the_rows(sheet, columns[0]):
        names += sheet.text(columns[0]).levels
        notes.append(f"The row names in {sheet.describe(columns.pop(0))} were left out.")
    if biases := [name for name in names if re.search("bias|intercept", name.lower())]:
        raise InvalidInputError(
            f"The table has {listed(biases)} among its weights. Save the weights and each layer's biases "
            "as separate arrays in an .npz or JSON file."
        )
    if not columns:
        raise InvalidInputError("No column is left for the weights. Check ignore_columns.")
    matrix = sheet.matrix(columns, np.float64)
    require_finite(matrix, sheet, columns, largest=sys.float_info.max)
    return matrix, notes


def _counting_header(sheet: Sheet) -> bool | None:
    """Whether a first line of 0, 1, 2, ... names the columns, as in pandas. None if there is no such line."""
    if sheet.lines is None:
        return None
    columns = sheet.filled_columns
    body = zip(*(map(spell, sheet.written(column)[:100]) for column in columns), strict=True)
    rows = [list(map(sheet.name, columns))] * bool(sheet.names) + list(map(list, body))
    counts = [[str(start + n) for n in range(len(columns))] for start in (0, 1)]
    has_numbers = not is_id_heading(sheet.name(0)) and any(map(is_number, sheet.names))
    if len(rows) < 2 or not columns or not (has_numbers or rows[0] in counts):
        return None
    places = [len(re.split("[.,]", cell + ".")[1]) for row in rows[1:] for cell in row]
    if rows[0] in counts and len(columns) >= _NO_DOUBT_FROM and min(places):
        return True
    # Short numbers were typed. pandas counts from 0, and writes 1.0 beside a fraction.
    is_typed = max(places) <= 2 and (rows[0][0] == "1" or len(rows) == 2 or min(places) < 1 <= max(places))
    if rows[0] in counts and len(columns) < _NO_DOUBT_FROM and is_typed:
        return False
    raise InvalidInputError(
        f"The first line, {quoted(', '.join(rows[0]))}, could be weights or the columns' names. "
        "Set header to false or true."
    )


def _names_the_rows(sheet: Sheet, column: int) -> bool:
    is_words = sheet.numbers(column).others.total() == len(sheet)
    if column in sheet.unusable or (sheet.names and (is_id_heading(sheet.name(column)) or is_words)):
        return True
    if (
        len(sheet) > 2
        and counts_rows(sheet.numbers(column).values)
        and np.modf(sheet.matrix(sheet.filled_columns))[0].any()
    ):
        raise InvalidInputError(
            "The first column counts the rows, so it could be weights or the rows' numbers. "
            "Set ignore_columns to none or first."
        )
    return False


def _first_rbm(opened: Opened, limits: Limits) -> RBM:
    opened.file.seek(0)
    data = opened.file.read()
    check_npz(data, limits)
    try:
        model = model_file.loads(data)
    except EngineError as error:
        raise InvalidInputError(str(error)) from error
    rbm = model.rbms[0]
    plain = RBM.from_weights(*rbm.arrays, label_units=rbm.visible_units - model.input_units.size)
    if (rbm.visible, rbm.hidden) != (plain.visible, plain.hidden):
        raise InvalidInputError(f"The model's first RBM is {rbm}. Send one whose units are all binary.")
    return rbm.astype(np.float64)
