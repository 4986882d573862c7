import shutil
from pathlib import Path

import numpy as np
import pytest

import fastfeat_kernels
from fastfeat_kernels.moments import mirror
from tests.oracles import run_python

CALLEE = "from fastfeat_kernels.jit import subroutine\n@subroutine\ndef answer():\n    return {}\n"
CALLER = """
from fastfeat_kernels.callee import answer
from fastfeat_kernels.jit import kernel
@kernel
def ask():
    return answer()
"""
ASK = "from fastfeat_kernels.caller import ask; print(ask(), len(ask.dispatcher().stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """A copy of the kernels, with a caller and its callee in separate files."""
    copy = tmp_path / "fastfeat_kernels"
    shutil.copytree(
        Path(fastfeat_kernels.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "callee.py").write_text(CALLEE.format(1))
    (copy / "caller.py").write_text(CALLER)
    return copy


def ask(package, **variables):
    settings = {"NUMBA_CACHE_DIR": str(package.parent / "cache"), "NUMBA_BOUNDSCHECK": "0"}
    return run_python(ASK, cwd=package.parent, **settings | variables)


def test_cache_is_used_until_a_callee_or_a_flag_changes(package):
    assert [ask(package), ask(package)] == ["1 0", "1 1"]
    (package / "callee.py").write_text(CALLEE.format(22))
    assert ask(package) == "22 0"
    assert len(list(package.parent.rglob("*.nbc"))) == 1
    assert ask(package, NUMBA_BOUNDSCHECK="1") == "22 0"


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-200] + bytes(200)])
def test_damaged_cache_is_a_miss_and_heals(package, damage):
    ask(package)
    (stored,) = package.parent.rglob("*.nbc")
    stored.write_bytes(damage(stored.read_bytes()))
    assert [ask(package), ask(package)] == ["1 0", "1 1"]


def test_no_writable_folder(package):
    blocked = package / "__pycache__"
    blocked.write_text("a file where each cache folder would go, which stops root too")
    variables = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert [ask(package, **variables), ask(package, **variables)] == ["1 0", "1 0"]


def test_read_only_arrays_share_a_specialisation():
    upper, out = np.triu(np.ones((2, 2))), np.empty((2, 2))
    for upper.flags.writeable in (True, False):
        mirror(upper, np.arange(2), np.ones(2), 1.0, 0, 1, out)
    assert len(mirror.dispatcher().signatures) == 1


def test_kernel_refuses_a_layout_it_was_not_written_for():
    with pytest.raises(TypeError, match="layout"):
        mirror(np.ones((4, 4))[::2, ::2], np.arange(2), np.ones(2), 1.0, 0, 1, np.empty((2, 2)))
