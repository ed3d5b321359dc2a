import shutil
from pathlib import Path

import pyg_dualgcn
from tests.graphs import python

HELPER = """
from pyg_dualgcn._kernels.jit import helper

@helper
def factor():
    return {}
"""
KERNEL = """
import sys, numpy as np
from pyg_dualgcn._kernels.factor import factor
from pyg_dualgcn._kernels.jit import kernel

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
        (package / "_kernels" / "factor.py").write_text(HELPER.format(factor))
        return python(tmp_path / "scale.py").stdout.split()

    assert run(2) == ["14", "0", "True"]
    assert run(2) == ["14", "1", "False"]
    assert run(30) == ["210", "0", "True"]
