"""Each kind of source, read into a sheet."""

from dataclasses import replace

from rbm_engine.errors import InvalidInputError
from rbm_engine.files.failures import damage_reported
from rbm_engine.files.formats import Opened
from rbm_engine.files.limits import Limits
from rbm_engine.tables.options import Expected, TableOptions
from rbm_engine.tables.sheet import Sheet
from rbm_engine.tables.sources.arff import read_arff
from rbm_engine.tables.sources.delimited import read_delimited
from rbm_engine.tables.sources.frames import read_parquet
from rbm_engine.tables.sources.json_tables import read_json_table


def read_sheet(opened: Opened, options: TableOptions, limits: Limits, expected: Expected) -> Sheet:
    """The table in a file of any format."""
    opened.file.seek(0)
    if opened.format == "table":
        sheet = read_delimited(opened.file, options, limits, expected)
    else:
        with damage_reported(opened.format):
            if opened.format in ("xlsx", "xls"):
                from rbm_engine.tables.sources.workbooks import read_workbook  # calamine is slow to import

                sheet = read_workbook(opened, options, limits, expected)
            else:
                readers = {"parquet": read_parquet, "arff": read_arff, "records": read_json_table}
                sheet = readers[opened.format](opened.file, limits)
    if not len(sheet) or not sheet.filled_columns:
        raise InvalidInputError("The file has no rows of data.")
    if opened.encoding:
        sheet.notes.insert(0, f"The text was read as {opened.encoding}. If it looks garbled, set encoding.")
    # A file that sets the scale is assumed to have decimal points. A later one has to show its mark.
    sets_scale = not expected.is_query and not expected.decimal
    return replace(
        sheet,
        stated_decimal=sheet.stated_decimal or options.decimal,
        trained_decimal=expected.decimal,
        usual_decimal=sheet.usual_decimal or ("point" if sets_scale else None),
        notes=[*sheet.notes, *map(str, sheet.lines_left_out)],
    )
