import pytest

from fasttune.files.reading import read_table


@pytest.fixture
def save(tmp_path):
    def saved(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return saved


@pytest.fixture
def read(save):
    return lambda content, name="table.csv", **options: read_table(save(content, name), **options)
