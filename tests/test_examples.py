import re

import numpy as np
import pytest
import torch

import pyg_dualgcn
from examples import (
    digits,
    ogbn_arxiv,
    other_layers,
    planetoid_fit,
    planetoid_loop,
    tasks,
    transfer,
)
from tests.graphs import ROOT, planted, python


def test_digits():
    assert digits.main(seeds=2)["tuned"] > 0.85


def test_planetoid_loop(needs_data):
    needs_data("Planetoid", "Cora")
    assert planetoid_loop.main() > 0.80


def test_planetoid_fit(needs_data):
    needs_data("Planetoid", "Cora")
    scores = planetoid_fit.main()
    assert 0.79 < scores["gcn"] < scores["tuned"]


def test_other_layers():
    assert min(other_layers.main().values()) > 0.75  # The features alone give 0.55.


def test_tasks():
    assert min(tasks.main().values()) > 0.7


def test_tuning(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from examples import tuning

    study = tuning.main(tmp_path)
    pruned = [trial for trial in study.trials if trial.state.name == "PRUNED"]
    assert pruned and study.best_value > 0.8
    logged = events.EventAccumulator(str(tmp_path / f"trial-{pruned[0].number}")).Reload()
    scores = [event.value for event in logged.Scalars("val_score")]
    assert scores == pytest.approx(list(pruned[0].intermediate_values.values()))
    assert len(scores) < 60


def test_transfer():
    assert transfer.main() > 0.85


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lightning():
    pytest.importorskip("lightning")
    from examples import with_lightning

    assert with_lightning.main() > 0.6


def test_ogbn_arxiv_layout(tmp_path):
    data = planted(150)
    tables = {
        "raw/node-feat": data.x,
        "raw/node-label": data.y,
        "raw/edge": data.edge_index.t()[data.edge_index[0] < data.edge_index[1]],
        "split/time/train": data.train_mask.nonzero(),
        "split/time/valid": data.val_mask.nonzero(),
        "split/time/test": data.test_mask.nonzero(),
    }
    for name, table in tables.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / f"{name}.csv.gz", table, "%.9g", ",")
    torch.testing.assert_close(ogbn_arxiv.read_ogb(tmp_path).to_dict(), data.to_dict())
    assert ogbn_arxiv.main(tmp_path, epochs=20) > 0.8


def test_readme_code(needs_data, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(needs_data("Planetoid", "Cora").parents[1].absolute())
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S):
        exec(block, names)
    assert names["accuracy"] > 0.8 and names["result"].test_accuracy > 0.82


def test_importing_loads_no_extra_and_compiles_nothing():
    script = """
import sys
# PyG loads some of these if it can, which would hide ours. With None there, an import fails.
sys.modules.update(dict.fromkeys(["pandas", "matplotlib", "sklearn", "lightgbm", "sqlalchemy"]))
from pyg_dualgcn import *
from pyg_dualgcn._backend.kernels.buffers import _gap_to_cache_line
assert not _gap_to_cache_line.signatures
"""
    python("-c", script)
    assert all(getattr(pyg_dualgcn, name).__doc__ for name in pyg_dualgcn.__all__)
