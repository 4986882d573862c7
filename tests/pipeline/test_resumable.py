import signal
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

import fastfeat as ff
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._known import Known
from tests.tables import labelled

MODEL = "ff.make_pipeline(ff.StandardScaler(), ff.PCA(3), ff.MinMaxScaler())"
KILLED = f"""
import os, sys, fastfeat as ff
from fastfeat._passes.journal import Journal
record = Journal.record
def then_die(journal, entry):
    record(journal, entry)
    if entry.label == "Columns" and entry.n_rows >= 2000:
        os.kill(os.getpid(), 9)
Journal.record = then_die
ff.resumable_fit({MODEL}, "t.parquet", "kind", checkpoint="c", every=0)
"""


def test_a_killed_fit_resumes_to_the_same_result(folder, monkeypatch):
    labelled().to_parquet("t.parquet", row_group_size=500)
    expected = eval(MODEL).fit("t.parquet", "kind").transform("t.parquet")
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    with pytest.raises(ValueError, match="The model has changed"):
        ff.resumable_fit(ff.PCA(), "t.parquet", "kind", checkpoint="c")

    rows, of_block = [], ColumnMoments.of_block
    monkeypatch.setattr(
        ColumnMoments, "of_block", lambda block, _: rows.append(len(block)) or of_block(block)
    )
    monkeypatch.setattr(Known, "__add__", None)  # the first pass was complete
    model = ff.resumable_fit(eval(MODEL), "t.parquet", "kind", checkpoint="c")
    assert (sum(rows), model[-1].n_samples_seen_) == (1000, 3000)
    assert_array_equal(model.transform("t.parquet"), expected)
    assert not (folder / "c").exists()


def test_a_changed_source_is_noticed(folder):
    frame = labelled()
    frame.assign(c0=[*frame.c0[1:], None]).to_parquet("t.parquet", row_group_size=500)
    with pytest.raises(ValueError, match="row 2999"):
        ff.resumable_fit(ff.PCA(2), "t.parquet", "kind", checkpoint="c", every=0)
    frame.to_parquet("t.parquet", row_group_size=500)
    with pytest.raises(ValueError, match="The data has changed"):
        ff.resumable_fit(ff.PCA(2), "t.parquet", "kind", checkpoint="c")
    ff.save(ff.PCA(), "model")
    with pytest.raises(ValueError, match="not a checkpoint"):
        ff.resumable_fit(ff.PCA(2), "t.parquet", "kind", checkpoint="model")
