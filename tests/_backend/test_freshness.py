"""No edit, by any route, leaves a stale answer."""

import random

import pytest
import torch

from pyg_dualgcn import DualGCN, DualNeighborLoader, PPMITransform, Recipe, dual_loss, fit, predict
from tests.graphs import close, planted

NODES, WIDTH = 600, 450
ROUTES = {
    "torch": lambda tensor: tensor,
    "detach": lambda tensor: tensor.detach(),
    ".data": lambda tensor: tensor.data,
    "NumPy": lambda tensor: torch.from_numpy(tensor.numpy()),
    "DLPack": torch.from_dlpack,
}


def graph(form="sparse content"):
    data = planted(NODES, features=WIDTH, sparse=form != "dense")
    data.x[7], data.x[:, 9] = 0, 0
    data.edge_weight = torch.rand(data.num_edges) + 0.5
    data = PPMITransform(top_k=4)(data)
    del data.ppmi_checksum, data.ppmi_edge_count  # The edits are meant.
    if form == "column-major":
        data.x = data.x.t().contiguous().t()
    if form in ("COO", "CSR"):
        convert = torch.Tensor.to_sparse if form == "COO" else torch.Tensor.to_sparse_csr
        adjacency = torch.zeros(NODES, NODES).index_put((*data.edge_index,), data.edge_weight)
        data.x, data.adj_t = convert(data.x), convert(adjacency)
        del data.edge_index, data.edge_weight
    return data


def edit_one_value(data, choose):
    """Of any tensor, the parts of sparse ones included."""
    name, tensor = choose.choice([item for item in data if "mask" not in item[0]])
    if tensor.layout != torch.strided:
        tensor = tensor.values()
    view = ROUTES[choose.choice(list(ROUTES))](tensor)
    position = tuple(choose.randrange(size) for size in view.shape)
    if name == "y":
        view[data.train_mask.nonzero()[choose.randrange(100)]] = choose.randrange(3)
        free = (~(data.val_mask | data.test_mask)).nonzero()[:, 0].tolist()
        ROUTES[choose.choice(list(ROUTES))](data.train_mask)[choose.choice(free)] ^= True
    elif view.is_floating_point():
        view[position] += 5
    else:
        view[position] = choose.randrange(NODES)


def outcome(model, data):
    torch.manual_seed(0)
    out = model(data)
    return [*out, dual_loss(out, data.y, data.train_mask, 1.0)]


FORMS = ["sparse content", "dense", "column-major", "COO", "CSR"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("training", [False, True])
def test_random_edits_by_every_route(form, training, path):
    data, choose = graph(form), random.Random(form)
    model = DualGCN(WIDTH, 8, 3, row_norm="l2").train(training)
    for _ in range(25):
        outcome(model, data)
        outcome(model, data)
        edit_one_value(data, choose)
        close(outcome(model, data), outcome(model, data.clone()), 1e-5)


@pytest.mark.parametrize("route", ROUTES)
def test_ppmi_follows_an_edit_to_the_edges(route):
    data, model = PPMITransform()(planted()), DualGCN(12, 8, 3)
    for edge in range(3):
        outcome(model, data)
        ROUTES[route](data.edge_index)[0, edge] = 50
        close(outcome(model, data), outcome(model, PPMITransform()(data.clone())), 1e-5)


@pytest.mark.parametrize("form", ["sparse content", "CSR"])
def test_fit_and_predict_see_the_data_as_it_is(form):
    data, choose, recipe = graph(form), random.Random(0), Recipe(epochs=2, hops=(2, 1))
    model = fit(data, recipe).model
    for _ in range(12):
        predict(model, data)
        edit_one_value(data, choose)
        close(predict(model, data), predict(model, data.clone()), 1e-5)
        close(fit(data, recipe).probabilities, fit(data.clone(), recipe).probabilities, 1e-5)


def test_a_loader_reads_the_graph_again_for_each_epoch():
    data = graph()
    data.x = data.x.to_sparse()
    loader = DualNeighborLoader(data, [-1], batch_size=NODES)
    next(iter(loader))
    data.edge_weight.numpy()[:50] = 9
    data.x.values().numpy()[:] = 2
    fresh = next(iter(DualNeighborLoader(data.clone(), [-1], batch_size=NODES)))
    batch = next(iter(loader))
    close([batch.edge_weight, batch.x.to_dense()], [fresh.edge_weight, fresh.x.to_dense()])
