import builtins

import pytest
import torch
from torch_geometric.data import HeteroData

from pyg_dualgcn import explain, fit, load, predict, save
from pyg_dualgcn.training.candidates.trees import Trees
from tests.graphs import close

pytest.importorskip("lightgbm")


def spending(size=1500):
    """Half spend nothing, and a few spend a great deal."""
    generator = torch.Generator().manual_seed(0)
    x, noise = torch.randn(size, 2, generator=generator), torch.randn(size, generator=generator)
    y = (x[:, 0] > 0) * (4 + x[:, 1] + noise).exp()
    return HeteroData(user={"x": x, "y": y, "time": torch.arange(size)})


@pytest.mark.parametrize("metric", ["mae", "rmse"])
def test_skewed_amounts_get_a_loss_of_their_own(metric, tmp_path):
    data = spending()
    result = fit(data, metric=metric)
    y, scores = data["user"].y[result.val_mask], {c["name"]: c for c in result.candidates}
    constant = (y - y.median()).abs().mean() if metric == "mae" else y.std()
    assert scores["trees"]["val_score"] < constant
    assert scores["trees for skewed amounts"]["val_score"] < 0.95 * constant
    assert scores["trees for skewed amounts"]["weight"] > 0
    save(result, tmp_path)
    close(predict(load(tmp_path), data, output="predictions"), result.predictions)
    assert explain(result, data, int(result.predictions.argmax()))[0].features


def test_lightgbm_that_cannot_load_its_library_is_skipped(monkeypatch):
    def without_libomp(name, *arguments, real=builtins.__import__, **options):
        if name == "lightgbm":
            raise OSError("Library not loaded: libomp.dylib")
        return real(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", without_libomp)
    assert "brew install libomp" in Trees().obstacle(None)
