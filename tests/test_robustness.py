"""No damaged file crashes or hangs the process, and no impossible size is attempted."""

import sys

import numpy as np
import pytest
import scipy.sparse

import fastfeat as ff
from fastfeat.exceptions import MemoryLimitError
from tests import oracles

FUZZ = """
import faulthandler, pathlib, resource, warnings
import numpy as np, pandas as pd, fastfeat as ff

random = np.random.default_rng(0)
frame = pd.DataFrame({"a": random.normal(size=40), "b": np.arange(40), "c": ["x", 'y,"z'] * 20})
frame["d"] = pd.date_range("2019-08-09", periods=40)
numbers = frame[["a", "b"]].to_numpy()
frame.to_csv("t.csv", index=False, date_format="%d/%m/%Y")
frame.to_csv("t.csv.gz")
frame.to_parquet("t.parquet")
frame.to_feather("t.arrow", compression="uncompressed")
np.save("t.npy", numbers)
ff.save(ff.make_pipeline(ff.TableVectorizer(), ff.PCA(2)).fit(frame), "t.ff")

def read(path):
    return ff.load(path).transform(frame) if path.endswith(".ff") else ff.TableVectorizer().fit_transform(path)

paths = sorted(path.name for path in pathlib.Path().iterdir())
list(map(read, paths))
in_use = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (4 << 30),) * 2)
faulthandler.dump_traceback_later(300, exit=True)
warnings.simplefilter("ignore")
refused = set()
for path in paths:
    content = pathlib.Path(path).read_bytes()
    for trial in range(N_TRIALS):
        start, length = random.integers(len(content)), random.integers(1, 9)
        marks = bytes(random.choice(list(b',;"\\n\\r -e9'), length).tolist())
        junk = [random.bytes(length), b"", b"\\xff" * length, marks][trial % 4]
        pathlib.Path("bad." + path).write_bytes(content[:start] + junk + content[start + length :] * (trial % 7 > 0))
        try:
            read("bad." + path)
        except (ValueError, MemoryError):
            refused.add(path)
print(*sorted(refused))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap reads /proc")
def test_damaged_files_are_read_or_refused(folder):
    assert oracles.run_python("N_TRIALS = 120" + FUZZ) == "t.arrow t.csv t.csv.gz t.ff t.npy t.parquet"


WIDE = scipy.sparse.eye_array(10, 200_000, format="csr")
TALL = np.broadcast_to(np.ones(2), (10**11, 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda: ff.covariance(WIDE),
        lambda: ff.Whitening().fit(WIDE),
        lambda: ff.CorrelationFilter().fit(WIDE),
        lambda: ff.LinearDiscriminantAnalysis(shrinkage=0.1).fit(WIDE, np.arange(10) % 2),
        lambda: ff.GaussianRandomProjection(100_000).fit(WIDE),
        lambda: ff.MiniBatchDictionaryLearning().fit(WIDE),
        lambda: ff.StandardScaler().fit(np.eye(2)).transform(TALL),
        lambda: ff.make_pipeline(ff.MaxAbsScaler(), ff.PCA()).fit(np.eye(2)).transform(TALL),
        lambda: ff.image.sobel(np.broadcast_to(0.0, (10**6, 1000, 1000))),
    ],
)
def test_what_cannot_fit_is_refused_with_the_way_out(call):
    with (
        ff.config_context(memory_limit=2**30),
        pytest.raises(MemoryLimitError, match=r"1,073,741,824.*set_config"),
    ):
        call()


@pytest.mark.parametrize(
    ("indices", "indptr"), [([0, 10**8], [0, 1, 2]), ([0, -1], [0, 1, 2]), ([0, 1], [0, 9, 2])]
)
def test_a_malformed_sparse_matrix_is_refused(indices, indptr):
    matrix = scipy.sparse.csr_array(np.eye(2, 50))
    assert matrix.has_canonical_format  # which SciPy remembers, and would crash to find out
    matrix.indices[:], matrix.indptr[:] = indices, indptr
    with pytest.raises(ValueError, match="malformed sparse matrix"):
        ff.MaxAbsScaler().fit(matrix)
