"""Parquet, with each column in the type that the file gives it."""

from collections.abc import Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fasttune.tables.cells import Cells


def parquet_batches(stream: IO[bytes], size: int | None) -> Iterator[Cells]:
    try:
        file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        if not file.metadata.num_rows:
            raise ValueError("it has a header but no rows")
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        done = 0
        for batch in [file.read(names)] if size is None else file.iter_batches(size, columns=names):
            frame = batch.to_pandas(types_mapper=_column_type, ignore_metadata=True)
            frame.index = pd.RangeIndex(done + 1, done + 1 + len(frame))
            done += len(frame)
            yield Cells(frame)
    except (pa.ArrowException, OSError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"the Parquet file is cut off or damaged ({reason})") from None


def _column_type(stored: pa.DataType) -> pd.ArrowDtype | None:
    """Arrow's own types keep integers with gaps whole. Dictionaries become categories."""
    return None if pa.types.is_dictionary(stored) else pd.ArrowDtype(stored)
