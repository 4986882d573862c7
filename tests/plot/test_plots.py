import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import cbook, pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits, load_iris
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import fastfeat as ff
from fastfeat import plot

AWKWARD = ["$\\frac{$", "_hidden", "cost in $ or $^"]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def drawn_text(ax):
    """Render, which fails on text that is read as bad mathematics, and return all that is shown."""
    ax.figure.draw_without_rendering()
    return "\n".join(text.get_text() for text in ax.figure.findobj(Text))


def box_parts(ax, number):
    """Return the quartiles and median, the whiskers' ends and the outliers of one box."""
    low, high, _, _, median, outliers = (line.get_xdata() for line in ax.lines[6 * number : 6 * number + 6])
    return [low[0], median[0], high[0]], [low[1], high[1]], outliers


PLOTS = {
    "boxes": lambda X, y, ax: plot.boxes(X, log=True, ax=ax),
    "correlation": lambda X, y, ax: plot.correlation(X, ax=ax),
    "moments": lambda X, y, ax: plot.correlation(ff.Moments().update(X), ax=ax),
    "columns": lambda X, y, ax: plot.projection(X.iloc[:, ::2], X.columns[np.arange(len(X)) % 3], ax=ax),
    "classes": lambda X, y, ax: plot.projection(X, X.columns[np.arange(len(X)) % 3], ax=ax),
    "images": lambda X, y, ax: plot.images(np.ones((3, 5, 5)), X.columns, ax=ax),
    "path": lambda X, y, ax: plot.selection_path(
        ff.SequentialFeatureSelector(LinearRegression(), n_features_to_select=3).fit(X, y), ax=ax
    ),
}


@pytest.mark.parametrize("name", PLOTS)
def test_names_are_shown_literally_on_given_or_new_axes(random, ax, name):
    X, y = pd.DataFrame(random.normal(size=(40, 3)), columns=AWKWARD), random.normal(size=40)
    assert PLOTS[name](X, y, ax) is ax
    assert not pyplot.get_fignums()
    for axes in (ax, PLOTS[name](X, y, None)):
        shown = drawn_text(axes)
        assert all(text in shown for text in AWKWARD)


def test_explained_variance(ax):
    X = load_digits().data
    pca = ff.PCA(30).fit(X)
    assert plot.explained_variance(pca, 0.8, ax=ax) is ax
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], pca.explained_variance_ratio_)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), pca.explained_variance_ratio_.cumsum())
    assert ax.lines[1].get_xdata()[0] == ff.PCA(0.8).fit(X).n_components_
    assert "k = 64 explains 100.0%" in drawn_text(plot.explained_variance(ff.PCA().fit(X)))


@pytest.mark.parametrize("container", ["array", "iterator", "file", "sparse"])
def test_sampled_points_keep_their_own_labels(ax, container, tmp_path):
    y = np.arange(20_000) * 0.5
    X = np.column_stack([y, -y])
    np.save(tmp_path / "x.npy", X)
    given = {
        "array": X,
        "iterator": iter(np.split(X, 8)),
        "file": tmp_path / "x.npy",
        "sparse": sparse.csr_array(X),
    }
    plot.projection(ff.scan(given[container], block_rows=3000), y, max_rows=1000, ax=ax)
    dots = ax.collections[0]
    np.testing.assert_array_equal(dots.get_offsets()[:, 0], dots.get_array())
    np.testing.assert_allclose(
        np.quantile(dots.get_array().data, [0.1, 0.5, 0.9]), [1000, 5000, 9000], atol=500
    )
    assert ax.get_title("right") == "1,000 of 20,000 rows"


def test_projection_through_a_model(ax):
    X, y = load_iris(return_X_y=True, as_frame=True)
    lda = ff.LinearDiscriminantAnalysis().fit(X, y)
    dots, legend = plot.projection(X, y, model=lda, ax=ax).collections[0], ax.get_legend()
    for label, mark in enumerate(legend.legend_handles):
        mine = (dots.get_facecolors()[:, :3] == mark.get_color()[:3]).all(axis=1)
        expected = np.sort(lda.transform(X)[y == label], axis=0)
        np.testing.assert_allclose(np.sort(dots.get_offsets()[mine], axis=0), expected)
    assert "pca2 (1.7%)" in drawn_text(plot.projection(X, y, model=ff.PCA(3).fit(X)))
    assert (
        plot.projection(X, ax=Figure().add_subplot(projection="3d")).get_zlabel() == "principal axis 3 (1.7%)"
    )
    with pytest.raises(ValueError, match="same order"):
        plot.projection(X.iloc[:, ::-1], model=lda)


def test_projection_of_awkward_data(random):
    X = random.normal(size=(300, 4))
    X[:5, 1] = np.nan
    shown = drawn_text(plot.projection(X, [f"c{i % 25}" for i in range(300)]))
    assert "5 with missing values left out" in shown
    assert "6 others" in shown
    assert plot.projection(X[:, :1], X[:, 0] > 0).get_ylabel() == "random spread"
    assert plot.projection(np.ones((9, 4))).get_xlabel() == "principal axis 1 (0.0%)"


def test_boxes_are_matplotlibs(random, ax):
    X = random.standard_t(3, (501, 3))
    X[::7, 1] = np.nan
    plot.boxes(ff.scan(X, block_rows=100), ax=ax)
    for number, column in enumerate(X.T):
        (theirs,) = cbook.boxplot_stats(column[~np.isnan(column)])
        expected = [theirs[k] for k in ("q1", "med", "q3")], [theirs["whislo"], theirs["whishi"]]
        for ours, values in zip(box_parts(ax, number), [*expected, np.sort(theirs["fliers"])], strict=True):
            np.testing.assert_allclose(ours, values)


def test_log_boxes_are_boxes_of_the_logarithm(random, ax):
    X = random.normal(size=(401, 1))
    logged, plain = box_parts(plot.boxes(10**X, log=True, ax=ax), 0), box_parts(plot.boxes(X), 0)
    for ours, expected in zip(logged, plain, strict=True):
        np.testing.assert_allclose(np.log10(ours), expected)
    signed = plot.boxes(sparse.csr_array([[0, np.nan], [-5, np.nan], [1e6, np.nan]]), log=True)
    assert signed.get_xscale() == "symlog"
    assert signed.get_xlim()[0] <= -5


def test_a_long_source_takes_bounded_memory_and_shows_its_lone_outlier(random, ax):
    block = random.standard_cauchy((100_000, 2)).astype("float32")
    last = np.float32([[1e12, 0]])
    plot.boxes(last)
    tracemalloc.start()
    try:
        with ff.config_context(memory_limit=8 << 20):
            plot.boxes(iter([block + i for i in range(2)] * 30 + [last]), max_rows=2000, ax=ax)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 16 << 20  # of 48 MB
    assert box_parts(ax, 0)[2].max() == last[0, 0]
    assert "2,000 of 6,000,001 rows" in ax.get_title("right")


def test_correlation_of_data_or_of_a_matrix(random):
    X = random.normal(size=(50, 4)) @ random.normal(size=(4, 4))
    for given in (X + 1e6, iter([X]), ff.Moments().update(X), ff.correlation(X), pd.DataFrame(X).corr()):
        np.testing.assert_allclose(plot.correlation(given).images[0].get_array(), np.corrcoef(X.T), atol=1e-8)
    np.testing.assert_allclose(plot.correlation(X[:4]).images[0].get_array(), np.corrcoef(X[:4].T))


def test_selection_paths(ax):
    X, y = load_diabetes(return_X_y=True)
    search = ff.SequentialFeatureSelector(LinearRegression(), direction="backward", budget=10).fit(X, y)
    plot.selection_path(search, ax=ax)
    folds = np.array([step["fold_scores"] for step in search.history_])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), folds.mean(axis=1))
    band = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.ptp(band[band[:, 0] == 2, 1]), 2 * folds[2].std())
    assert search.history_[ax.lines[1].get_xdata()[0]]["subset"] == search.get_support(True).tolist()

    lasso = ff.LassoSelector().fit(X, y)
    assert plot.selection_path(lasso).lines[1].get_xdata()[0] == lasso.alpha_
    best = plot.selection_path(ff.BestSubsetSelector(LinearRegression(), criterion="bic").fit(X, y))
    assert (best.get_ylabel(), best.lines[1].get_xdata()[0]) == ("-BIC", 4)


def test_learning_curve(ax):
    found = ff.augment.diagnose_learning_curve(LinearRegression(), *load_diabetes(return_X_y=True))
    assert plot.learning_curve(found, ax=ax).get_title() == found.headline
    for line, scores in zip(ax.lines, (found.train_scores, found.validation_scores), strict=False):
        np.testing.assert_allclose(line.get_xydata().T, [found.train_sizes, scores.mean(axis=1)])


def test_images(random):
    def tiles(*arguments, **options):
        return np.array([image.get_array() for image in plot.images(*arguments, **options).images])

    X = load_digits().images[:100]
    pca = ff.PCA(3).fit(X.reshape(100, 64))
    scaled = pca.components_ / np.abs(pca.components_).max(axis=1, keepdims=True)
    np.testing.assert_allclose(tiles(pca), 0.5 + scaled.reshape(3, 8, 8) / 2)
    assert tiles(ff.ConvFeatures(size=3).fit(X)).shape == (8, 3, 3)
    assert tiles(random.random((2, 5, 6, 7))).shape == (10, 6, 7)
    assert tiles(np.ones((2, 12)), image_shape=(2, 6)).shape == (2, 2, 6)
    colour = random.integers(50, 99, (2, 6, 7, 3), "uint8")
    np.testing.assert_allclose(tiles(colour), colour / 255, atol=1e-6)
    np.testing.assert_allclose(tiles(X[:2] * [[[1]], [[4]]], shared_scale=True)[0], X[0] / 64)
    endless = ff.augment.amplify(X, None, ff.augment.Distort(rotate=9), copies=10**9)
    assert tiles(endless, max_images=5).shape == (5, 8, 8)


def test_errors(ax):
    X = np.arange(20.0).reshape(10, 2)
    for call, message in [
        (lambda: plot.explained_variance(ff.PCA()), "must be fitted"),
        (lambda: plot.explained_variance(ff.PCA(1).fit(X), 2), "k must be a count from 1 to 1"),
        (lambda: plot.projection(X, [1, 2]), "X has 10, and y has 2"),
        (lambda: plot.projection(X, dimensions=3), "needs three columns"),
        (lambda: plot.projection(X, dimensions=3, ax=ax), "ax has 2"),
        (lambda: plot.projection(X * np.nan), "missing value"),
        (lambda: plot.boxes([[1, np.nan], [2, np.inf]]), "infinity in column 1, row 1"),
        (lambda: plot.boxes(X, names=["a"]), "one name for each of 2"),
        (lambda: plot.boxes(X, max_rows=0), "max_rows must be"),
        (lambda: plot.boxes(X * np.nan), "only missing values"),
        (lambda: plot.selection_path(ff.LassoSelector()), "must be a fitted"),
        (lambda: plot.images(X), "Set image_shape"),
        (lambda: plot.images(np.ones((40, 40, 3))), "one colour picture"),
        (lambda: plot.images(np.ones((3, 4)), ["a"]), "X has 3, and y has 1"),
        (lambda: plot.images(ff.PCA()), "Is it fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not pyplot.get_fignums()
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        plot.boxes(X, ax=[ax])


def test_the_extra_is_named():
    code = "import sys; sys.modules['matplotlib'] = None; import fastfeat as ff; ff.plot.boxes([[1]])"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "[plot]" in error.splitlines()[-1]


def table_as(container, frame, folder):
    if container == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=len(frame) // 7)
    if container == "iterator":
        return iter([frame[:7], frame[7:]])
    if container == "frame":
        return frame
    getattr(frame, f"to_{container}")(folder / f"x.{container}", index=False)
    return folder / f"x.{container}"


TABLES = ["frame", "csv", "parquet", "dask", "iterator"]


@pytest.mark.parametrize("container", TABLES)
def test_a_target_column_colours_its_own_rows_and_names_the_key(container, tmp_path):
    numbers = np.arange(60)
    frame = pd.DataFrame({"a": numbers, "b": numbers % 3, "price": numbers / 2})
    ax = plot.projection(ff.scan(table_as(container, frame, tmp_path), block_rows=9), "price", max_rows=30)
    dots = ax.collections[0]
    np.testing.assert_array_equal(dots.get_offsets()[:, 0] / 2, dots.get_array())
    assert (dots.colorbar.ax.get_ylabel(), ax.get_title("right")) == ("price", "30 of 60 rows")
    legend = plot.projection(table_as(container, frame, tmp_path), "b").get_legend()
    assert [text.get_text() for text in [legend.get_title(), *legend.texts]] == ["b", "0", "1", "2"]


def test_carried_labels_are_never_held_whole(random):
    X = random.integers(0, 256, (500, 2, 2), "uint8")
    more = ff.augment.amplify(X, np.array(["a" * 50, "b"] * 250), ff.augment.Distort(), copies=999)
    assert plot.projection(X, more.labels(slice(500))).get_legend().get_title().get_text() == ""
    tracemalloc.start()
    try:
        ax = plot.projection(ff.scan(more, block_rows=5000), max_rows=100)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30 << 20  # of 100 MB
    assert len(ax.get_legend().texts) == 2


@pytest.mark.parametrize("container", TABLES)
@pytest.mark.parametrize("y", [None, "a"])
def test_a_model_picks_its_own_columns(random, container, y, tmp_path):
    frame = pd.DataFrame(random.normal(size=(21, 3)), columns=list("abc")).assign(kind="text")
    for model in (ff.PCA(2), ff.make_pipeline(ff.StandardScaler(), ff.PCA(2))):
        expected = model.fit(frame, "kind").transform(frame)
        dots = plot.projection(table_as(container, frame, tmp_path), y, model=model).collections[0]
        np.testing.assert_allclose(np.sort(dots.get_offsets(), axis=0), np.sort(expected, axis=0))


def test_incomplete_rows_are_left_out_unless_the_model_takes_them(random):
    X = random.normal(size=(30, 3))
    pca = ff.PCA(2).fit(X)
    X[:4, 1] = np.nan
    ax = plot.projection(X, X[:, 0], model=pca)
    dots = ax.collections[0]
    assert ax.get_title("right") == "4 with missing values left out"
    np.testing.assert_allclose(
        dots.get_offsets()[dots.get_array().argsort()], pca.transform(X[4:])[X[4:, 0].argsort()]
    )
    imputing = make_pipeline(SimpleImputer(), ff.PCA(2)).fit(X)
    assert len(plot.projection(X, model=imputing).collections[0].get_offsets()) == 30


def test_boxes_of_values_whose_squares_overflow():
    X = np.array([[np.nan], [np.nan], [-1e200], [1e200], [3e200]])
    np.testing.assert_allclose(box_parts(plot.boxes(ff.scan(X, block_rows=2)), 0)[1], [-1e200, 3e200])


@pytest.mark.parametrize("container", TABLES)
def test_images_and_their_labels_from_any_table(random, container, tmp_path):
    frame = pd.DataFrame(random.integers(0, 9, (28, 4)), columns=list("abcd")).assign(digit=range(28))
    ax = plot.images(table_as(container, frame, tmp_path), "digit", max_images=20, shared_scale=True)
    np.testing.assert_allclose([8 * tile.get_array().ravel() for tile in ax.images], frame.iloc[:20, :4])
    assert [text.get_text() for text in ax.texts] == list(map(str, range(20)))


def test_image_labels_that_are_carried_or_in_a_file(tmp_path):
    X = np.ones((2, 5, 5))
    np.save(tmp_path / "y.npy", [7, 8])
    more = ff.augment.amplify(X, [7, 8], ff.augment.Distort(), copies=10**9)
    for ax in (plot.images(more, max_images=2), plot.images(X, str(tmp_path / "y.npy"))):
        assert [text.get_text() for text in ax.texts] == ["7", "8"]
    with pytest.raises(ValueError, match="no column 'ab'"):
        plot.images(X.reshape(2, 25), "ab")


def test_blocks_that_repeat_do_not_give_the_same_few_rows():
    block = np.arange(2000.0).reshape(1000, 2)
    points = plot.projection(ff.scan(iter([block] * 200), block_rows=1000), max_rows=200).collections[0]
    assert len(np.unique(points.get_offsets()[:, 0])) > 100
