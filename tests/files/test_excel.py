"""Workbooks are read as they show."""

import zipfile

import openpyxl
import pytest
import xlsxwriter
from tables_read import lines

from fasttune.files.reading import read_table

ROWS = [["text", "size", "label"], ["one", 1, "a"], ["two", 2.5, "a"], ["three", 3, "b"]]


@pytest.fixture
def sheet():
    """The table starts at B2."""
    sheet = openpyxl.Workbook().active
    for row in [[], *([None, *row] for row in ROWS)]:
        sheet.append(row)
    return sheet


@pytest.fixture
def reread(sheet, tmp_path):
    def saved_and_read(**options):
        sheet.parent.save(tmp_path / "t.xlsx")
        return read_table(tmp_path / "t.xlsx", **options)

    return saved_and_read


def test_errors_are_gaps_with_a_note(sheet, reread):
    sheet["D4"] = "#N/A"
    table = reread()
    assert lines(table)[2] == ["two", 2.5, None] and "#N/A in row 4" in table.notes[-1]


def test_a_merged_cell_counts_for_each_of_its_rows(sheet, reread):
    sheet["B1"] = "A title"
    sheet.merge_cells("B1:D1")
    sheet.merge_cells("D3:D4")
    table = reread()
    assert lines(table) == ROWS and "merged" in table.notes[-1]


def test_a_merged_cell_of_an_ods_file_does_too(tmp_path):
    def cell(value, more=""):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="{kind}" {more}>{text}</table:table-cell>'

    rows = [[*map(cell, row)] for row in ROWS]
    rows[1][2] = cell("a", 'table:number-rows-spanned="2"')
    rows[2][2] = "<table:covered-table-cell/>"
    indent = '<table:table-cell table:number-columns-repeated="2"/>'
    body = f'<table:table-row table:number-rows-repeated="3">{indent}</table:table-row>'
    body += "".join(f"<table:table-row>{indent}{''.join(row)}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    table = read_table(tmp_path / "t.ods")
    assert lines(table) == ROWS and "merged" in table.notes[-1]


def test_formulas_with_no_value_are_noted_or_refused(sheet, reread):
    for row in 3, 4, 5:
        sheet[f"C{row}"] = "=1+1"
    assert "such as C3 (3 in all)" in reread().notes[-1]
    with pytest.raises(ValueError, match="formulas of 'size', such as C3, have no stored value"):
        reread(columns=["size"])


def test_only_a_false_zero_is_noted(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["size", "=1+1"])
        sheet.write_formula("A3", "=1+2", value=3)
    table = read_table(tmp_path / "t.xlsx")
    assert lines(table)[2] == [3] and "such as A2 (1 in all)" in table.notes[0]


def test_only_cells_with_values_count_toward_the_limit(sheet, reread):
    sheet["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    assert lines(reread()) == ROWS
    sheet["XFD1048576"] = 1
    with pytest.raises(ValueError, match="limit of 100 million cells"):
        reread()


def test_blank_rows_are_kept_only_when_predicting(sheet, reread):
    sheet.insert_rows(4)
    assert list(reread().frame.index) == [3, 5, 6]
    assert list(reread(predicting=True).frame.index) == [3, 4, 5, 6]
