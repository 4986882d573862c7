import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfeat as ff
from fastfeat.exceptions import MemoryLimitError
from tests import oracles

X = oracles.decaying(500, 6)


@pytest.fixture
def model():
    return ff.PCA(3).fit(X)


@pytest.mark.parametrize("source", [lambda: X, lambda: oracles.chunks(X, 30)], ids=["table", "stream"])
def test_file_and_array_outputs(model, tmp_path, source):
    expected, path = model.transform(X), tmp_path / "scores.npy"
    assert_array_equal(model.transform(ff.scan(source(), block_rows=37), out=path), expected)
    assert_array_equal(np.load(path), expected)
    assert list(tmp_path.iterdir()) == [path]
    for out in (np.empty((500, 3)), np.empty((500, 3), "f", order="F"), np.empty((500, 6), ">f8")[:, ::2]):
        assert model.transform(source(), out=out) is out
        assert_allclose(out, expected, rtol=1e-7)
    for n_rows in (499, 501):
        with pytest.raises(ValueError, match=f"out .*{n_rows}"):
            model.transform(source(), out=np.empty((n_rows, 3)))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_failure_leaves_the_old_file_and_nothing_else(model, tmp_path, failure):
    def blocks():
        yield from oracles.chunks(X, 50)
        if failure is KeyboardInterrupt:
            raise KeyboardInterrupt
        yield X * np.nan

    (path := tmp_path / "scores.npy").write_text("old")
    with pytest.raises(failure):
        model.transform(ff.scan(blocks, block_rows=20), out=path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_replaced_file_keeps_its_mode_and_its_links(model, tmp_path):
    (target := tmp_path / "private.npy").touch(mode=0o600)
    (link := tmp_path / "link.npy").symlink_to(target)
    model.transform(X, out=link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert np.load(target).shape == (500, 3)


def test_input_is_never_overwritten(model, tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    mapped, array = np.load(path, mmap_mode="r+"), X.copy()
    pairs = [(path, path), (mapped, path), (path, mapped[:, :3]), (array, array[:, :3])]
    pairs += [(lambda: iter([path]), path), (oracles.chunks(array, 50), array[::-1, :3])]
    pairs += [(pd.DataFrame(array, copy=False), array[:, :3]), (np.asarray(mapped), path)]
    pairs += [(pd.DataFrame(mapped, copy=False), path)]
    for source, out in pairs:
        with pytest.raises(ValueError, match="overwrite the input"):
            model.transform(source, out=out)
    assert_array_equal(np.load(path), X)
    assert_array_equal(array, X)


@pytest.mark.parametrize(
    ("out", "error"),
    [
        ("scores.xlsx", ValueError),
        ("absent/s.npy", FileNotFoundError),
        (np.empty((500, 3), int), ValueError),
        ([], TypeError),
    ],
)
def test_bad_out_is_refused_before_fitting(out, error):
    model = ff.PCA(3)
    with pytest.raises(error):
        model.fit_transform(lambda: pytest.fail("the source was read"), out=out)
    assert not hasattr(model, "components_")


@pytest.mark.parametrize("source", [lambda: X, lambda: oracles.chunks(X, 30)], ids=["table", "stream"])
def test_result_beyond_the_limit_points_to_out(model, source):
    with ff.config_context(memory_limit=5000), pytest.raises(MemoryLimitError, match="out="):
        model.transform(source())


def test_out_is_not_loaded_into_a_frame(model, tmp_path):
    model.set_output(transform="pandas")
    assert list(model.transform(X).columns) == ["pca0", "pca1", "pca2"]
    assert isinstance(model.transform(X, out=tmp_path / "s.npy"), np.memmap)
