"""Walks that also step to nodes with like features."""

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data

from pyg_dualgcn import DualGCN, PPMITransform, ppmi_of
from pyg_dualgcn.transforms.ppmi import likeness
from tests.graphs import close, misleading, planted, without

TRANSFORM = PPMITransform(feature_neighbors=5)


def share_of_like_labels(data):
    (source, target), weight = ppmi_of(data)
    return weight[data.y[source] == data.y[target]].sum() / weight.sum()


@pytest.mark.parametrize("sparse", [False, True])
def test_it_finds_like_labels_where_the_edges_are_random(sparse):
    data = misleading()
    data.x = data.x.to_sparse() if sparse else data.x[:, :60]
    assert share_of_like_labels(TRANSFORM(data)) > share_of_like_labels(data) + 0.1


def test_the_stored_graph_is_a_cache_of_the_features_too():
    data = TRANSFORM(planted())
    data.x = data.x.to_sparse()
    assert ppmi_of(data)[0] is data.ppmi_edge_index
    other = planted().update({"x": planted(seed=1).x})
    data.x = other.x
    close(ppmi_of(data), ppmi_of(TRANSFORM(other)))
    data.x[:30] = data.x[30:60].flip(0)
    close(ppmi_of(data), ppmi_of(TRANSFORM(other)))


def test_each_graph_of_a_batch_is_treated_on_its_own():
    graphs = [planted(seed=0), planted(60, seed=1)]
    apart = Batch.from_data_list(list(map(TRANSFORM, graphs)))
    assert ppmi_of(apart)[0] is apart.ppmi_edge_index
    close(ppmi_of(TRANSFORM(Batch.from_data_list(graphs))), ppmi_of(apart))


def test_a_model_builds_the_same_graph_from_tensors_and_from_data():
    data, model = planted(), DualGCN(12, 8, 3, ppmi=TRANSFORM).eval()
    expected = model.embed(TRANSFORM(data)).ppmi
    close(model.embed(data).ppmi, expected)
    close(model.embed(data.x, data.edge_index).ppmi, expected)
    assert not torch.allclose(model.embed(PPMITransform()(data)).ppmi, expected)


def test_it_needs_features_and_no_edges():
    with pytest.raises(ValueError, match="needs 'x'"):
        TRANSFORM(without(planted(), "x"))
    for nodes in (1, 2, 90):
        alone = TRANSFORM(Data(planted().x[:nodes], torch.empty(2, 0, dtype=torch.long)))
    assert (alone.ppmi_edge_index[0] != alone.ppmi_edge_index[1]).any()


def test_groups_find_most_of_the_nearest_rows(monkeypatch):
    vectors = F.normalize(torch.randn(1000, 6, generator=torch.Generator().manual_seed(0)))
    exact = set(map(tuple, likeness.nearest(vectors, 5).T.tolist()))
    monkeypatch.setattr(likeness, "_GROUP", 128)
    found = set(map(tuple, likeness.nearest(vectors, 5).T.tolist()))
    assert len(found) == len(exact) == 5000 and len(found & exact) > 4500
