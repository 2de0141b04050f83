"""Format 1's two descriptions of a file's columns become one that reads the same."""

import pandas as pd

from fasttune.persistence.estimators import build
from fasttune.persistence.migrations.format_1 import from_format_1
from fasttune.persistence.records import Record
from fasttune.tables.cells import Cells


def test_the_commands_reading_joins_the_blends():
    described = [  # name, the command's kind and categories, the blend's
        ("size", "number", [], "number", []),
        ("day", "date", [], "date", []),
        ("garage", "category", ["None", "single"], "category", ["single", "None"]),
        ("town", "category", ["New York"], "text", []),
        ("who", "text", [], "empty", []),
    ]
    keys, reading = ("name", "kind", "categories"), {"decimal": ",", "day_first": True}
    schema = [dict(zip(keys, row[:3], strict=True)) | reading for row in described]
    inner = [Record("column", dict(zip(keys, (r[0], *r[3:]), strict=True))) for r in described]
    stored = {"layout": "named", "width": 5, "columns": inner, "vocabulary": ["new", "york"]}
    record = Record("columns", stored)
    from_format_1(record, {"schema": {"columns": schema, "joined": False, "sparse_names": []}})
    rows = {"size": "1.250", "day": "01/02/2024", "garage": "None", "town": ["New York", "York"]}
    table = build(record).encode(Cells(pd.DataFrame(rows), separator=","))
    assert table.numbers[0, [0, 2]].tolist() == [1250, 2]  # the size and the month
    assert table.codes.tolist() == [[1], [1]] and table.wide.toarray().tolist() == [[1, 1], [0, 0]]
