import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastfeat as ff
from fastfeat.io import _batches
from fastfeat.io._columnar import ParquetReader
from fastfeat.io._scan import open_source
from fastfeat.io._source import Wanted


@pytest.mark.parametrize(("room", "n_reads"), [(1 << 20, 1), (1000, 3)])
def test_only_small_parquet_is_kept_between_passes(random, tmp_path, monkeypatch, room, n_reads):
    frame, path, reads = (
        pd.DataFrame(random.random((100, 3)), columns=list("aby")),
        tmp_path / "x.parquet",
        [],
    )
    frame.to_parquet(path, row_group_size=40)
    decode = ParquetReader._batches
    monkeypatch.setattr(ParquetReader, "_batches", lambda *args: reads.append(1) or decode(*args))
    monkeypatch.setattr(_batches, "_MAX_KEPT_BYTES", room)
    source = open_source(path, Wanted(side=("y",)))
    source.will_reread()
    for block_rows in (30, 7, 500):
        parts = list(source.parts(block_rows))
        assert max(part.stop - part.start for part in parts) <= block_rows
        for part in parts:
            np.testing.assert_array_equal(np.c_[part.load(), part.side()["y"]], frame[part.start : part.stop])
        assert sum(part.stop - part.start for part in parts) == 100
    assert len(reads) == n_reads
    frame[:50].to_parquet(path)
    with pytest.raises(ValueError, match="was changed"):
        list(source.parts(30))


def test_a_polars_frame_over_an_array_is_not_overwritten(random):
    X = np.asfortranarray(random.random((50, 3)))
    frame = pl.from_numpy(X)
    assert np.shares_memory(next(iter(ff.scan(frame))), X)
    with pytest.raises(ValueError, match="overwrite"):
        ff.StandardScaler().fit(frame).transform(frame, out=X)
