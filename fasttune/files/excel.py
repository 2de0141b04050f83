"""Workbooks: .xlsx, .xls, .xlsb and .ods."""

import zipfile
from collections.abc import Iterator
from typing import IO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fasttune.files.header import Row, find_header
from fasttune.files.opening import ReadOptions, check_archive, in_batches
from fasttune.files.sheets import frame_of_rows, is_data, sheet_batches
from fasttune.options import option
from fasttune.tables.cells import Cells
from fasttune.tables.names import name_key
from fasttune.tables.parsing import cell_text
from fasttune.wording import listing


def excel_batches(stream: IO[bytes], options: ReadOptions) -> Iterator[Cells]:
    if zipfile.is_zipfile(stream):
        check_archive(zipfile.ZipFile(stream))
    stream.seek(0)
    try:
        sheet, others = _choose_sheet(CalamineWorkbook.from_filelike(stream), options)
    except CalamineError as error:
        # A sheet is held as one rectangle, so a far-off cell would ask for all the memory.
        if "Cell limit" in str(error):
            raise ValueError(
                "a sheet is past the limit of 100 million cells; delete any far-off ones"
            ) from None
        raise ValueError(f"the workbook is cut off, damaged or locked ({error})") from None
    header = find_header(_rows(sheet), options.columns)
    if others:
        header.notes.append(
            f"Read the sheet {sheet.name!r}, and not {listing(others)}; "
            f"{option('sheet')} names another."
        )
    rows = (row for row in _rows(sheet) if row[0] >= header.first_row and is_data(row[1], header))
    blocks = (frame_of_rows(batch, header.names) for batch in in_batches(rows, options.size))
    return sheet_batches(blocks, header, options)


def _choose_sheet(
    workbook: CalamineWorkbook, options: ReadOptions
) -> tuple[CalamineSheet, list[str]]:
    """The sheet asked for; or else the largest of those that have the most expected columns."""
    if options.sheet is not None:
        for name in workbook.sheet_names:
            if name.strip().casefold() == options.sheet.strip().casefold():
                return workbook.get_sheet_by_name(name, load_merged_cells=False), []
        raise ValueError(f"it has no sheet {options.sheet!r}, only {listing(workbook.sheet_names)}")
    sheets = [
        workbook.get_sheet_by_name(about.name, load_merged_cells=False)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise ValueError("it is empty")

    def fitness(sheet: CalamineSheet) -> tuple[int, int]:
        keys = {name_key(cell_text(cell)) for row in sheet.to_python(nrows=50) for cell in row}
        return len(keys.intersection(map(name_key, options.columns))), sheet.height * sheet.width

    best = max(sheets, key=fitness)
    return best, [sheet.name for sheet in sheets if sheet is not best]


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    for number, cells in enumerate(sheet.iter_rows(empty_as_none=True), 1):
        yield number, [_whole(cell) if type(cell) is float else cell for cell in cells]


def _whole(number: float) -> float:
    """A workbook stores 7 as 7.0."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
