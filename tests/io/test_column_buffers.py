import copy

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import fastfeat as ff
from fastfeat.io._column_buffers import ColumnBuffers


@pytest.mark.parametrize("dtypes", [["f4", "f4"], ["f8", "i8", "f4", "i4"]])
def test_nulls_offsets_and_chunks(dtypes, random):
    X = random.integers(-99, 99, (9000, len(dtypes)))
    mask = random.random(X.shape) < np.arange(len(dtypes)) / 5
    whole = pa.table({f"c{i}": pa.array(X[:, i].astype(d), mask=mask[:, i]) for i, d in enumerate(dtypes)})
    table = pa.concat_tables([whole[3:4001], whole[:0], whole[4001:4006], whole[4006:]])
    expected = np.where(mask, np.nan, X)[3:]
    buffers = copy.deepcopy(ColumnBuffers.of_table(table, np.dtype(dtypes[0])))
    for rows in (slice(None), slice(1, 2), slice(7, 7), slice(3990, 4020), slice(8001, 99_999)):
        np.testing.assert_array_equal(buffers.read(rows), expected[rows])
    for frame in (table, pl.from_arrow(table, rechunk=False)):
        blocks = list(ff.scan(frame, block_rows=1001))
        assert blocks[0].dtype == dtypes[0]
        np.testing.assert_array_equal(np.vstack(blocks), expected)
