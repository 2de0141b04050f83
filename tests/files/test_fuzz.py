"""Whatever a file holds, reading it gives a table or a refusal that names it, at a bounded cost."""

import gzip
import io
import os
import random
import time
import traceback
import tracemalloc
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from fasttune.files.reading import read_batches, read_table
from fasttune.files.writing import write_table

N_CASES = int(os.environ.get("FASTTUNE_FUZZ_CASES", "60"))
FRAME = pd.DataFrame({"text": ['a, "b"\nc', "d e", ""] * 2, "x": range(6), "label": list("ab") * 3})
ARFF = (
    "@relation r\n@attribute text string\n@attribute 'x' real\n@attribute d date 'yyyy-MM-dd'\n"
    "@attribute label {a,b}\n@data\n'a\\'b',1,2024-01-31,a,{2}\n{0 c,1 2,3 b} % note\n"
)
PIECES = [
    *"\"',;\t| \n\r\\{}[]:%?0\0é", '""', "\r\n", "\\u", "\\ud83d", "null", "text", "1e999", "-",
    "sep=;\n", "__label__", "@data\n", "yy",
]  # fmt: skip


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


SAMPLES = {
    "t.csv": FRAME.to_csv(index=False).encode(),
    "t.tsv": FRAME.to_csv(sep="\t").encode(),
    "t.data": FRAME.to_csv(sep=" ", header=False).encode(),
    "one.txt": FRAME[["text"]].to_csv(index=False).encode(),
    "t.txt": b"__label__a b, c\n__label__b d\n",
    "t.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "t.json": FRAME.to_json(orient="split").encode(),
    "columns.json": FRAME.to_json().encode(),
    "t.arff": ARFF.encode(),
    "t.csv.gz": gzip.compress(FRAME.to_csv().encode(), mtime=0),
    "t.zip": zipped(**{"a/1.txt": "one", "b/2.txt": "two"}),
}


def mutated(content, draw):
    for _ in range(draw.randint(1, 5)):
        start = draw.randrange(len(content) + 1)
        end = start + draw.choice([0, 0, 1, 1, 5, 40, len(content)])
        piece = draw.choice(
            [draw.choice(PIECES).encode(), content[draw.randrange(start + 1) : start]]
        )
        content = content[:start] + piece * draw.choice([0, 1, 1, 1, 3]) + content[end:]
    return content


def outcome(path, **options):
    try:
        return read_table(path, **options).frame
    except ValueError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
        while type(error.__context__) is ValueError and str(error.__context__) in str(error):
            error = error.__context__
        # An error of a library's, or of a slip of ours, would not be a clear refusal.
        origin = traceback.extract_tb(error.__traceback__)[-1]
        assert origin.line.startswith("raise") and Path(origin.filename).parent.name == "files"
        return None


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_a_table_or_a_refusal(name, save, capsys):
    draw = random.Random(name)
    for _ in range(N_CASES):
        path, columns = save(mutated(SAMPLES[name], draw), name), draw.choice([[], ["text"]])
        outcome(path, columns=columns)
        if (frame := outcome(path, columns=columns, predicting=True)) is not None:
            assert len(frame) and frame.columns.is_unique
            assert sum(map(len, read_batches(path, columns=columns, size=4))) == len(frame)
            write_table(frame, None)


N = 100_000
HEAD = "@relation r\n@attribute a string\n@data\n"
COSTLY = {
    "quotes.csv": "a,b\n" + '"' * N,
    "open-quotes.csv": "a,b\n" + ' "x' * N,
    "spaces.csv": "a,b\n" + " " * N + 'x",b\n' + '"' + " " * N + '"' + " " * N + "x",
    "backslashes.csv": 'a,b\n"' + '\\"' * N,
    "lone-quotes.tsv": "a\tb\n" + '"x\ty\n' * (N // 20),
    "lone-quotes.txt": "text\n" + '"x\n' * (N // 20),
    "spaces.data": "1 2\n" * 3 + '"a"' + " " * N + "1\n",
    "digits.csv": "a,b\n" + ("1" * 499 + "x,1\n") * 200,
    "same-names.csv": "a," * 3000 + "a\n" + "1," * 3000 + "1\n",
    "empty-lines.csv": "a," * 3000 + "a\n" + "1," * 3000 + "1\n" + "\n" * (N // 2),
    "short-rows.csv": "a," * 3000 + "a\n" + "1,1\n" * (N // 10),
    "labels.txt": "__label__a b\n" + "__label__" * N,
    "keys.jsonl": "".join(f'{{"{i}": 1}}\n' for i in range(9000)),
    "deep.json": "[" * N,
    "escapes.arff": HEAD + "'\\" * N + "%",
    "percents.arff": HEAD + "%a" * N + "\na" + "%a" * N + ",",
    "spaces.arff": HEAD + "a," + " " * N + "'" + "{ " * N + "}",
    "attribute.arff": "@attribute" + " " * N + "a" * N,
    "empty-rows.arff": "".join(f"@attribute a{i} real\n" for i in range(999))
    + "@data\n"
    + "{}\n" * N,
}


@pytest.mark.parametrize("name", COSTLY)
def test_the_cost_grows_in_line_with_the_file(name, save):
    """Quadratic work on any of these would take minutes, or gigabytes."""
    path, started = save(COSTLY[name], name), time.process_time()
    tracemalloc.start()
    try:
        outcome(path, predicting=True)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert time.process_time() - started < 20
