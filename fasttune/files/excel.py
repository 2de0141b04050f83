"""Workbooks: .xlsx, .xls, .xlsb and .ods."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fasttune.files.grid import Row, grid_batches
from fasttune.files.opening import check_archive
from fasttune.tables.cells import Cells
from fasttune.tables.names import name_key
from fasttune.tables.parsing import cell_text
from fasttune.wording import listing

MAX_CELLS = 100_000_000


def excel_batches(
    stream: IO[bytes], size: int | None, expected: Sequence[str], sheet: str | None
) -> Iterator[Cells]:
    if zipfile.is_zipfile(stream):
        _check_size(zipfile.ZipFile(stream))
    stream.seek(0)
    try:
        name, chosen, others = _choose_sheet(
            CalamineWorkbook.from_filelike(stream), expected, sheet
        )
    except CalamineError as error:
        raise ValueError(f"the workbook is cut off, damaged or locked ({error})") from None
    for table in grid_batches(_rows(chosen), size, expected):
        if others:
            table.note(
                f"Read the sheet {name!r}, and not {listing(others)}; --sheet names another."
            )
        yield table


def _check_size(archive: zipfile.ZipFile) -> None:
    """A sheet is held as one rectangle, so a single far-off cell could ask for all the memory."""
    check_archive(archive)
    for name in archive.namelist():
        with archive.open(name) as part:
            start = part.read(4096)
        if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', start):
            columns = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(corner[1])))
            if columns * int(corner[2]) > MAX_CELLS:
                raise ValueError(
                    f"a sheet reaches to {(corner[1] + corner[2]).decode()}, past the limit of "
                    f"{MAX_CELLS:,} cells; delete stray cells or save it as CSV"
                )


def _choose_sheet(
    workbook: CalamineWorkbook, expected: Sequence[str], wanted: str | None
) -> tuple[str, Any, list[str]]:
    """The sheet asked for; or else the largest of those that have the most expected columns."""
    if wanted is not None:
        for name in workbook.sheet_names:
            if name.strip().casefold() == wanted.strip().casefold():
                return name, _sheet(workbook, name), []
        raise ValueError(f"it has no sheet {wanted!r}, only {listing(workbook.sheet_names)}")
    sheets = {
        about.name: _sheet(workbook, about.name)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    }
    sheets = {name: sheet for name, sheet in sheets.items() if sheet.height}
    if not sheets:
        raise ValueError("it is empty")

    def fitness(name: str) -> tuple[int, int]:
        top = sheets[name].to_python(nrows=50)
        keys = {name_key(cell_text(cell)) for row in top for cell in row}
        cells = sheets[name].height * sheets[name].width
        return len(keys.intersection(map(name_key, expected))), cells

    best = max(sheets, key=fitness)
    return best, sheets[best], [name for name in sheets if name != best]


def _sheet(workbook: CalamineWorkbook, name: str) -> Any:
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _rows(sheet: Any) -> Iterator[Row]:
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_whole(cell) if type(cell) is float else cell for cell in cells]


def _whole(number: float) -> float:
    """A workbook stores 7 as 7.0."""
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
