"""Finding formulas with no stored value in an .xlsx file. Calamine gives them as empty cells."""

import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

_CHUNK_BYTES = 2**22
_FORMULA = re.compile(
    rb"<c ([^<>]*+)>\s*+<f\b[^<>]*+>(?:[^<]*+</f>)?\s*+(?:<v ?/>|<v>(0?)</v>)?\s*+</c>"
)


def uncomputed_formulas(archive: zipfile.ZipFile, sheet: str) -> dict[int, list[str]]:
    """Addresses such as B2, by the place of their column. Programs other than Excel leave them."""
    found = defaultdict[int, list[str]](list)
    if not (part := _part(archive, sheet)):
        return found
    # XlsxWriter stores 0 for every formula, and asks for them all to be computed on opening.
    zeros_are_false = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    with archive.open(part) as stream:
        rest = b""
        while chunk := stream.read(_CHUNK_BYTES):
            rows, _, rest = (rest[-_CHUNK_BYTES:] + chunk).rpartition(b"</row>")
            for attributes, stored in _FORMULA.findall(rows) if b"<f" in rows else []:
                is_missing = zeros_are_false if stored else b't="str"' not in attributes
                if is_missing and (cell := re.search(rb'\br="(([A-Z]{1,3})\d+)"', attributes)):
                    column = sum((code - 64) * 26**i for i, code in enumerate(reversed(cell[2])))
                    found[column - 1].append(cell[1].decode())
    return found


def _part(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The member that holds the sheet, if this is an .xlsx file."""
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except KeyError, ElementTree.ParseError:
        return None
    entries = [entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet]
    ids = [value for entry in entries for key, value in entry.items() if key.endswith("}id")]
    targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
    parts = [target[1:] if target.startswith("/") else f"xl/{target}" for target in targets]
    return next((part for part in parts if part in archive.namelist()), None)
