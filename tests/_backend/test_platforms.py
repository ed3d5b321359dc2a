"""Other versions of numba, other devices and other systems, as far as this one can stand in."""

import ctypes
import gc
import sys
import weakref

import psutil
import pytest
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pyg_dualgcn import (
    GCNConv,
    Recipe,
    compute_ppmi,
    fit,
    portable,
)
from pyg_dualgcn._backend.kernels import jit
from pyg_dualgcn._backend.ops import backend, memory
from tests._backend import without_jit
from tests.graphs import PATH, ROOT, close, planted, python

WITHOUT_A_NAME = """
import sys, warnings, numba.core.cgutils, numba.cpython.unsafe.numbers as numbers
del numba.core.cgutils.pack_struct, numbers.trailing_zeros, numbers.leading_zeros
from pyg_dualgcn import compute_ppmi
from tests.graphs import PATH
print(compute_ppmi(PATH)[0].tolist())
"""
WITHOUT_THE_CACHE = """
import numba, numba.core.caching
del numba.core.caching.CompileResultCacheImpl
from pyg_dualgcn._backend.kernels.jit import kernel
double = kernel(lambda number: 2 * number)
print(double(4), len(double.signatures))
"""


def test_without_the_compiler_results_are_the_same(tmp_path):
    python(ROOT / "tests/_backend/without_jit.py", tmp_path / "out.pt", NUMBA_DISABLE_JIT="1")
    close(torch.load(tmp_path / "out.pt"), without_jit.results(), 1e-3)


def test_a_numba_without_a_private_name_costs_only_speed():
    done = python("-c", WITHOUT_A_NAME)
    assert done.stdout.strip() == str(compute_ppmi(PATH)[0].tolist())
    assert "much slower" in done.stderr


def test_a_numba_with_another_cache_still_compiles():
    assert python("-c", WITHOUT_THE_CACHE).stdout.split() == ["8", "1"]


def test_on_windows_the_pool_is_sought_in_the_library_that_exports_it(monkeypatch):
    class Library:
        def __init__(self, name):
            if name == "torch_cpu.dll":
                self.torch_parallel_for = ctypes.c_void_p(1234)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(ctypes, "CDLL", Library)
        address = jit.thread_pool.__wrapped__()
    assert address == 1234


def test_a_system_that_hides_its_swap_has_its_memory(monkeypatch):
    def refuse():
        raise RuntimeError("PdhAddEnglishCounterW failed. Performance counters may be disabled.")

    monkeypatch.setattr(psutil, "swap_memory", refuse)
    assert memory._host_memory.__wrapped__() == psutil.virtual_memory().total


class Refusing(TorchDispatchMode):
    def __init__(self, is_refused):
        super().__init__()
        self.is_refused = is_refused

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        out = operator(*args, **(kwargs or {}))
        tensors = [each for each in tree_leaves(out) if isinstance(each, torch.Tensor)]
        assert not any(map(self.is_refused, tensors)), operator
        return out


@pytest.fixture
def plain_device(monkeypatch):
    """Makes the CPU count as a device with neither kernels nor sparse products."""
    monkeypatch.setattr(backend, "_SPARSE_DEVICES", ())
    with portable():
        yield


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot define a device in Python",
)
def test_a_device_without_sparse_tensors_or_float64():
    python(ROOT / "tests" / "_backend" / "limited_device.py")


@pytest.mark.parametrize("batch_size", [None, 20])
def test_fit_on_another_device_needs_no_csr_tensor(batch_size, request):
    data, recipe = planted(), Recipe.named("dualgcn", epochs=2, dropout=0.0)
    data.x = data.x.to_sparse_csr()
    expected = fit(data, recipe, batch_size=batch_size).probabilities
    request.getfixturevalue("plain_device")
    with Refusing(lambda each: each.layout == torch.sparse_csr and each is not data.x):
        close(fit(data, recipe, batch_size=batch_size).probabilities, expected, 1e-3)


def test_the_cache_frees_sparse_features_on_another_device(plain_device):
    data = planted()
    x = data.x.to_sparse()
    GCNConv(12, 3)(x, data.edge_index)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None
