"""Parquet row groups that are decoded whole, when their first part is loaded."""

import gc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow.parquet import ParquetFile

import fastfeat as ff
from fastfeat._passes import summarize
from fastfeat.io._scan import open_source
from tests import oracles

GROUP_ROWS, BLOCK_ROWS = 50_000, 5_000


@pytest.fixture
def frame(random):
    return pd.DataFrame(random.random((4 * GROUP_ROWS + 7, 4)), columns=list("abcy"))


@pytest.fixture
def path(frame, tmp_path):
    frame.to_parquet(path := tmp_path / "x.parquet", row_group_size=GROUP_ROWS)
    return path


@pytest.fixture
def decoded(monkeypatch):
    groups, read = [], ParquetFile.read_row_group

    def spy(file, group, *arguments, **options):
        groups.append(group)
        return read(file, group, *arguments, **options)

    monkeypatch.setattr(ParquetFile, "read_row_group", spy)
    return groups


@pytest.mark.parametrize(("limit", "whole"), [(None, [0, 1, 2, 3, 4]), (8 << 20, [4])])
def test_each_group_is_decoded_once_and_whole_only_if_it_fits(frame, path, decoded, limit, whole):
    with ff.config_context(memory_limit=limit):
        found = ff.r_regression(path, "y")
    np.testing.assert_allclose(found, frame.corr()["y"][:3], atol=1e-14)
    assert sorted(decoded) == whole


def test_a_group_is_let_go_before_the_next_is_decoded(path, monkeypatch):
    held, read = [], ParquetFile.read_row_group

    def spy(*arguments, **options):
        held.append(pa.total_allocated_bytes())
        return read(*arguments, **options)

    monkeypatch.setattr(ParquetFile, "read_row_group", spy)
    gc.collect()
    with ff.config_context(n_threads=1):
        summarize(open_source(path), lambda block, _: len(block), label="", block_rows=BLOCK_ROWS)
    assert np.ptp(held[:4]) < 8 * GROUP_ROWS


def test_a_file_that_changes_before_a_late_load_is_refused(frame, path):
    parts = list(open_source(path).parts(BLOCK_ROWS))
    (frame + 1).to_parquet(path, row_group_size=GROUP_ROWS, compression=None)
    with pytest.raises(ValueError, match=r"x\.parquet was changed"):
        parts[0].load()


def test_some_columns_of_a_file_that_has_changed_are_refused(frame, tmp_path):
    frame.to_feather(path := tmp_path / "x.arrow")
    source = open_source(path)
    frame[:9].to_feather(path)
    with pytest.raises(ValueError, match=r"x\.arrow was changed"):
        next(source.narrowed([0]).parts(BLOCK_ROWS))


def test_one_thread_decodes_a_group_in_little_more_than_its_size(random, tmp_path):
    X = random.random((GROUP_ROWS, 60))
    pd.DataFrame(X).add_prefix("x").to_parquet(path := tmp_path / "x.parquet")
    code = f"""
import fastfeat as ff, pyarrow as pa
ff.set_config(n_threads=1)
print(sum(block[:, -1].sum() for block in ff.scan({str(path)!r}, block_rows={BLOCK_ROWS})))
print(pa.default_memory_pool().max_memory())
"""
    total, peak = map(float, oracles.run_python(code).split())
    assert total == pytest.approx(X[:, -1].sum())
    assert peak < 1.6 * X.nbytes


@pytest.mark.parametrize("n_rows", [10, GROUP_ROWS])
def test_a_folder_key_can_be_read_alone(frame, tmp_path, n_rows):
    (tmp_path / "k=7").mkdir()
    frame[:n_rows].to_parquet(tmp_path / "k=7/x.parquet")
    blocks = list(ff.scan(tmp_path, columns=["k"], block_rows=BLOCK_ROWS))
    np.testing.assert_array_equal(np.vstack(blocks), np.full((n_rows, 1), 7))
