import contextlib
import os

import pytest
import torch
from filelock import FileLock

from pyg_dualgcn import portable
from pyg_dualgcn.io.datasets import data_folder


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["fast", "portable"])
def path(request):
    """Runs a test on the compiled kernels, and again on plain torch operations."""
    with portable() if request.param == "portable" else contextlib.nullcontext():
        yield request.param


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def needs_data(tmp_path_factory):
    """Returns a path in the data folder. CI sets REQUIRE_DATA, so that nothing skips there."""

    def locate(*parts):
        location = data_folder().joinpath(*parts)
        # A failed download leaves empty folders.
        if not any(file.is_file() for file in [location, *location.rglob("*")]):
            absent = pytest.fail if os.environ.get("REQUIRE_DATA") else pytest.skip
            absent(f"real data: no {'/'.join(parts)} under PYG_DUALGCN_DATA")
        return location

    # PyG processes a data set in place, so two test processes must not open one at once.
    with FileLock(tmp_path_factory.getbasetemp().parent / "data.lock"):
        yield locate
