import gc
import weakref

import pytest
import torch

from pyg_dualgcn import DualGCN, GCNConv, PPMITransform, clear_cache, dual_loss
from pyg_dualgcn._backend.ops import cache
from pyg_dualgcn._backend.ops.graph import PPMI, graph_operator
from tests.graphs import close, dense, normalized, planted, random_edges


def test_a_graph_is_normalised_once(path):
    arguments = (*random_edges(9, 30), 9, PPMI, torch.device("cpu"), torch.float32)
    assert graph_operator(*arguments) is graph_operator(*arguments)


EDITS = {
    "one feature": lambda x, index, weight: x[5, 7].fill_(9),
    "one edge": lambda x, index, weight: index[0, -1].fill_(0),
    "one weight": lambda x, index, weight: weight[3].fill_(50),
    "through .data": lambda x, index, weight: weight.data.pow_(3),
    "through NumPy": lambda x, index, weight: x.numpy().__iadd__(1),
    "new storage": lambda x, index, weight: setattr(x, "data", x.flip(0)),
    "one entry, then cleared": lambda x, index, weight: (x.data[5, 7].fill_(9), clear_cache()),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edits_are_noticed(edit, path):
    x, (index, weight) = planted(200, features=200, sparse=True).x, random_edges(200, 900)
    conv = GCNConv(200, 4, cached=True)
    before = conv(x, index, weight)
    EDITS[edit](x, index, weight)
    after = conv(x, index, weight)
    assert not torch.allclose(before, after)
    close(after, normalized(dense(index, weight, 200), 1.0) @ conv.lin(x))


@pytest.mark.parametrize("form", ["dense", "sparse content", "large"])
def test_inputs_can_still_be_resized(form, path):
    nodes = 1400 if form == "large" else 200
    data = PPMITransform()(planted(nodes, features=200, sparse=form != "dense"))
    model, conv = DualGCN(200, 8, 3), GCNConv(200, 4)
    for _ in range(3):
        dual_loss(model(data), data.y, data.train_mask, 1.0).backward()
        conv(data.x, data.edge_index)
    data.x.resize_(nodes + 50, 200)[nodes:] = 1
    close(conv(data.x, data.edge_index), conv(data.x.clone(), data.edge_index))
    for tensor in (data.edge_index, data.y, data.train_mask):
        assert len(tensor.resize_(2 * tensor.numel())) > nodes


@pytest.mark.parametrize("sparse", [False, True])
def test_a_discarded_graph_is_freed(sparse, path):
    clear_cache()
    model, data = DualGCN(200, 8, 3), PPMITransform()(planted(200, features=200, sparse=sparse))
    model(data).local.sum().backward()
    tensors = [weakref.ref(tensor) for _, tensor in data if torch.is_tensor(tensor)]
    assert cache._results
    del data
    gc.collect()
    assert not cache._results
    assert not any(tensor() is not None for tensor in tensors)
