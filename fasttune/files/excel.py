"""Workbooks: .xlsx, .xls, .xlsb and .ods."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fasttune.files.formulas import uncomputed_formulas
from fasttune.files.header import Header, Row, find_header
from fasttune.files.merges import Merge, merged_rows
from fasttune.files.opening import ReadOptions, check_archive, in_batches, open_archive
from fasttune.files.sheets import frame_of_rows, is_data, sheet_batches
from fasttune.options import option
from fasttune.tables.cells import Cells
from fasttune.tables.names import LABEL_NAMES, name_key
from fasttune.tables.parsing import cell_text
from fasttune.wording import listing, quoted


def excel_batches(stream: IO[bytes], options: ReadOptions) -> Iterator[Cells]:
    archive = open_archive(stream) if zipfile.is_zipfile(stream) else None
    if archive:
        check_archive(archive)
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
    merges = merged_rows(sheet, archive)
    header = find_header(_rows(sheet, merges, {}), options)
    if others:
        header.notes.append(
            f"Read the sheet {quoted(sheet.name)}, and not {listing(others)}; "
            f"{option('sheet')} names another."
        )
    if archive:
        _report_formulas(uncomputed_formulas(archive, sheet.name), sheet, header, options)
    remarks: dict[str, str] = {}
    body = islice(_rows(sheet, merges, remarks, header.first_row), header.first_row - 1, None)
    rows = (row for row in body if options.predicting or is_data(row[1], header))
    blocks = (frame_of_rows(batch, header.names) for batch in in_batches(rows, options.size))
    for cells in sheet_batches(blocks, header, options):
        for remark in remarks.values():
            cells.note(remark)
        yield cells


def _report_formulas(
    formulas: dict[int, list[str]], sheet: CalamineSheet, header: Header, options: ReadOptions
) -> None:
    """We cannot compute formulas. A column that is needed, and mostly made of them, is refused."""
    needed = {name_key(name) for name in options.columns} or LABEL_NAMES | {"text"}
    remedy = "have no stored value: open the workbook in a spreadsheet program and save it"
    for place, name in enumerate(header.names, _left(sheet)):
        cells = formulas.get(place, [])
        if name_key(name) in needed and 2 * len(cells) >= sheet.height:
            raise ValueError(f"the formulas of {quoted(name)}, such as {cells[0]}, {remedy}")
    if cells := list(chain(*formulas.values())):
        header.notes.append(
            f"Formulas such as {cells[0]} ({len(cells):,} in all) read as empty or 0, "
            f"as they {remedy}."
        )


def _choose_sheet(
    workbook: CalamineWorkbook, options: ReadOptions
) -> tuple[CalamineSheet, list[str]]:
    """The sheet asked for; or else the largest of those that have the most expected columns."""
    if options.sheet is not None:
        for name in workbook.sheet_names:
            if name.strip().casefold() == options.sheet.strip().casefold():
                return _sheet(workbook, name), []
        raise ValueError(
            f"it has no sheet {quoted(options.sheet)}, only {listing(workbook.sheet_names)}"
        )
    sheets = [
        _sheet(workbook, about.name)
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


def _sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # .ods
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _left(sheet: CalamineSheet) -> int:
    """The place of the first column that has a cell."""
    return sheet.start[1] if sheet.start else 0


def _rows(
    sheet: CalamineSheet, merges: list[Merge], remarks: dict[str, str], first_row: int = 1
) -> Iterator[Row]:
    """The cells as they show. `remarks` gets a sentence for each kind that is read otherwise."""
    starting = defaultdict[int, list[tuple[int, int]]](list)
    for top, bottom, left in merges:
        if 0 <= left - _left(sheet) < sheet.width:
            starting[top + 1].append((left - _left(sheet), bottom + 1))
    merged: dict[int, tuple[Any, int]] = {}  # by column: the value, and the last row that has it
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
        cells = [_whole(cell) if type(cell) is float else cell for cell in row]
        if CellError in map(type, cells):
            error = next(cell.value for cell in cells if isinstance(cell, CellError))
            remarks.setdefault("errors", f"Errors such as {error} in row {number} count as empty.")
            cells = [None if isinstance(cell, CellError) else cell for cell in cells]
        if merged or number in starting:
            merged = {column: span for column, span in merged.items() if span[1] >= number}
            for column, (value, _) in merged.items():
                cells[column] = value
            if merged and number >= first_row:
                remark = f"A merged cell counts for each of its rows, as in row {number}."
                remarks.setdefault("merged", remark)
            merged |= {column: (cells[column], last) for column, last in starting.get(number, [])}
        yield number, cells


def _whole(number: float) -> float:
    """A workbook stores 7 as 7.0."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
