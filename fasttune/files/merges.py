"""Finding the cells that are merged over several rows. Calamine lists them for all but .ods."""

import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from python_calamine import CalamineSheet, MergedCellsNotSupported

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Merge(NamedTuple):
    """All three count from 0."""

    top: int
    bottom: int
    column: int


def merged_rows(sheet: CalamineSheet, archive: zipfile.ZipFile | None) -> list[Merge]:
    try:
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        if archive and "content.xml" in archive.namelist():
            return list(_in_ods(archive.read("content.xml"), sheet.name))
        return []
    return [Merge(top, bottom, left) for (top, left), (bottom, _) in ranges if bottom > top]


def _in_ods(content: bytes, name: str) -> Iterator[Merge]:
    if b"number-rows-spanned" not in content:
        return
    sheets = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    top = 0
    for row in next(s for s in sheets if s.get(f"{_TABLE}name") == name).iter(f"{_TABLE}table-row"):
        column = 0
        for cell in row:
            if (height := _number(cell, "rows-spanned")) > 1:
                yield Merge(top, top + height - 1, column)
            column += _number(cell, "columns-repeated")
        top += _number(row, "rows-repeated")


def _number(element: ElementTree.Element, of: str) -> int:
    return int(element.get(f"{_TABLE}number-{of}", 1))
