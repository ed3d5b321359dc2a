import numpy as np
import pytest
import torch

from pyg_dualgcn import (
    DualGCN,
    PPMITransform,
    Recipe,
    fit,
    load,
    load_planetoid,
    open_graph,
    predict,
    save,
    store_graph,
)
from pyg_dualgcn._backend.ops import graph
from pyg_dualgcn.io import datasets
from tests.graphs import close, planted


@pytest.mark.parametrize("name", ["gcn", "tuned"])
@pytest.mark.parametrize("place", ["run", "my.safetensors"])
def test_a_loaded_model_predicts_alike(name, place, tmp_path):
    data = planted()
    result = fit(data, Recipe.named(name, epochs=5))
    save(result, tmp_path / place)
    state = torch.get_rng_state()
    model = load(tmp_path / place)
    assert torch.equal(state, torch.get_rng_state())
    close(model.state_dict(), result.model.state_dict(), 0)
    close(predict(model, data), predict(result.model, data))
    assert Recipe(**model.metadata["recipe"]) == result.recipe


def test_a_model_from_ones_own_loop(tmp_path):
    data, model = PPMITransform()(planted()), DualGCN(-1, 5, 3, 3, bias=False, hops=(2, 1)).eval()
    expected = model(data)
    save(model, tmp_path)
    close(load(tmp_path).state_dict(), model.state_dict(), 0)
    close(load(tmp_path)(data), expected)


def test_other_files_are_refused(tmp_path):
    file = tmp_path / "model.safetensors"
    save(DualGCN(2, 2, 2), file)
    content = file.read_bytes()
    for damaged, message in (
        (content[:-3], "cannot be read"),
        (content.replace(b'version\\": 4', b'version\\": 9'), "version 9"),
    ):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=message):
            load(file)
    torch.save({}, file)
    with pytest.raises(ValueError, match="cannot be read"):
        load(file)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_stored_graph_trains_alike_and_is_not_normalised_again(sparse, tmp_path, monkeypatch):
    data, recipe = PPMITransform()(planted()), Recipe(epochs=5)
    data.x = data.x.to_sparse_csr() if sparse else data.x
    expected = fit(data, recipe, batch_size=20)
    store_graph(data, tmp_path / "graph")
    monkeypatch.setattr(graph, "_build_graph", None)
    opened = open_graph(tmp_path / "graph")
    close(fit(opened, recipe, batch_size=20).probabilities, expected.probabilities)
    opened.y.zero_()
    assert torch.equal(open_graph(tmp_path / "graph").y, data.y)
    with pytest.raises(FileExistsError):
        store_graph(data, tmp_path / "graph")


def test_a_damaged_graph_is_refused(tmp_path):
    store_graph(planted(), tmp_path / "graph")
    file = tmp_path / "graph" / "directed.indices.npy"
    np.save(file, np.load(file) + 1)
    with pytest.raises(ValueError, match="damaged"):
        open_graph(tmp_path / "graph")


def test_a_failed_download_says_which_files_to_put_where(tmp_path, monkeypatch):
    def offline(self):
        raise ConnectionError

    monkeypatch.setenv("PYG_DUALGCN_DATA", str(tmp_path))
    monkeypatch.setattr(datasets.Planetoid, "download", offline)
    with pytest.raises(FileNotFoundError, match=r"ind\.cora\.x, .*Planetoid/Cora/raw"):
        load_planetoid("cora")


def test_an_attached_module_is_no_obstacle_unless_it_has_weights(tmp_path):
    model = DualGCN(12, 8, 3)
    model.criterion = torch.nn.CrossEntropyLoss()
    save(model, tmp_path)
    close(load(tmp_path).state_dict(), model.state_dict(), 0)
    model.head = torch.nn.Linear(3, 3)
    with pytest.raises(ValueError, match="'head'"):
        save(model, tmp_path)
