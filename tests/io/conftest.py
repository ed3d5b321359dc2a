import warnings

import pytest

from pyg_dualgcn import read_graph


@pytest.fixture
def read(tmp_path):
    """Writes each text to a file: the edges, then any nodes and features."""

    def write_and_read(*tables, **options):
        paths = [tmp_path / f"{name}.csv" for name in ("edges", "nodes", "features")]
        for file, text in zip(paths, tables, strict=False):
            file.write_bytes(text if isinstance(text, bytes) else (text or "").encode())
        given = [None if text is None else file for file, text in zip(paths, tables, strict=False)]
        return read_graph(*given, **options)

    return write_and_read


@pytest.fixture
def silent():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield
