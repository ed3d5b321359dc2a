import errno
import shutil
import sys
from pathlib import Path

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

import pyg_dualgcn
from pyg_dualgcn._backend.kernels import machine_code
from pyg_dualgcn._backend.kernels.jit import kernel
from tests.graphs import python

HELPER = """
from pyg_dualgcn._backend.kernels.jit import helper

@helper
def factor():
    return {}
"""
KERNEL = """
import sys, numpy as np
from pyg_dualgcn._backend.kernels.factor import factor
from pyg_dualgcn._backend.kernels.jit import kernel

@kernel
def scale(values):
    return factor() * values[0]

print(scale(np.array([7])), len(scale.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""


def test_kernels_load_without_the_compiler_until_a_helper_changes(tmp_path):
    package = tmp_path / "pyg_dualgcn"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pyg_dualgcn.__file__).parent, package, ignore=ignore)
    (tmp_path / "scale.py").write_text(KERNEL)

    def run(factor):
        (package / "_backend" / "kernels" / "factor.py").write_text(HELPER.format(factor))
        return python(tmp_path / "scale.py").stdout.split()

    assert run(2) == ["14", "0", "True"]
    assert run(2) == ["14", "1", "False"]
    assert run(30) == ["210", "0", "True"]


@pytest.mark.parametrize("damage", [".nbi", ".nbc", "full disk"])
def test_a_failing_cache_leads_to_compiling_again(damage, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def hits():
        compiled = kernel(double)
        assert compiled(21) == 42
        return len(compiled.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    if damage == "full disk":
        monkeypatch.setattr(IndexDataCacheFile, "save", full)
        assert [hits(), hits()] == [0, 0]
        return
    assert [hits(), hits()] == [0, 1]
    (file,) = tmp_path.rglob(f"*{damage}")
    file.write_bytes(file.read_bytes()[:40])
    assert [hits(), hits()] == [0, 1]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_is_told_once_of_compiling(is_terminal, tmp_path, monkeypatch, capsys):
    def notices(*values):
        machine_code._announce_compiling.cache_clear()  # As in a new process.
        assert list(map(kernel(double), values)) == [2 * each for each in values]
        return capsys.readouterr().err.count("Compiling")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert [notices(1, 0.5), notices(1, 0.5)] == [is_terminal, 0]


def double(value):
    return 2 * value
