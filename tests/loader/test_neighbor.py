import tracemalloc

import pytest
import torch

from pyg_dualgcn import DualGCN, DualNeighborLoader, PPMITransform, dual_loss
from tests.graphs import close, dense, hop_mean, operators, planted, random_edges, with_biases


@pytest.fixture
def data():
    data = planted(40)
    data.edge_index, data.edge_weight = random_edges(40, 400)
    return PPMITransform(top_k=8)(data)


@pytest.mark.parametrize("options", [{}, {"num_layers": 3}, {"undirected": True}, {"hops": (3, 1)}])
@pytest.mark.parametrize("sparse", [False, True])
def test_full_fanout_gives_the_full_graph_outputs(options, sparse, path):
    data = planted(200)
    data.edge_index, data.edge_weight = random_edges(200, 400)
    data.x = data.x.to_sparse_csr() if sparse else data.x
    data, model = PPMITransform(top_k=2)(data), with_biases(DualGCN(12, 8, 3, **options)).eval()
    full, depth = model(data), 3 if model.hops else model.num_layers
    for batch in DualNeighborLoader(
        data, [-1] * depth, batch_size=30, shuffle=True, undirected=model.undirected
    ):
        seeds = batch.n_id[: batch.batch_size]
        close(model(batch).head(batch.batch_size), [logits[seeds] for logits in full])


@pytest.mark.parametrize("hops", [None, (3, 2)])
def test_aggregations_are_unbiased(data, hops):
    loader = DualNeighborLoader(data, [3], batch_size=40, hops=hops)
    totals, draws = torch.zeros(2, 40, 40), 1500
    for _ in range(draws):
        batch = loader.collate_fn(list(range(40)))
        totals[0] += dense(batch.edge_index, batch.edge_weight, 40)
        totals[1] += dense(batch.ppmi_edge_index, batch.ppmi_edge_weight, 40)
    for branch, matrix in enumerate(operators(data)):
        expected = matrix if hops is None else hop_mean(matrix, hops[branch])
        assert (totals[branch] / draws - expected).norm() < 0.05 * expected.norm()
    assert hops or batch.edge_index[1].bincount().max() == 4


@pytest.mark.parametrize("workers", [0, 2])
def test_conventions(data, workers):
    data.name, data.title = [f"n{node}" for node in range(40)], "graph"
    seeds = torch.tensor([7, 3, 30, 9, 11])
    batches = list(DualNeighborLoader(data, [2, 2], seeds, batch_size=2, num_workers=workers))
    assert [batch.batch_size for batch in batches] == [2, 2, 1]
    for batch in batches:
        assert torch.equal(batch.n_id[: batch.batch_size], seeds[batch.input_id])
        assert len(batch.n_id.unique()) == batch.num_nodes
        assert torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.y, data.y[batch.n_id])
        assert (batch.name[0], batch.title) == (f"n{batch.n_id[0]}", "graph")
    size, out = batch.batch_size, DualGCN(12, 4, 3)(batch)
    assert dual_loss(out.head(size), batch.y[:size], batch.train_mask[:size], 1.0).isfinite()


def test_a_batch_allocates_nothing_of_the_size_of_the_graph():
    loader = DualNeighborLoader(PPMITransform(top_k=2)(planted(100_000, features=2)), [3, 3])
    loader.collate_fn([0, 1])
    tracemalloc.start()
    loader.collate_fn([2, 3])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50_000
    with torch.profiler.profile(profile_memory=True) as profile:  # tracemalloc sees only NumPy's.
        loader.collate_fn([2, 3])
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 50_000


def test_a_batch_for_another_model_is_refused(data):
    batch = next(iter(DualNeighborLoader(data, [2, 2])))
    for options, remedy in (
        ({"num_layers": 3}, "3 entries"),
        ({"hops": (8, 2)}, r"hops=\(8, 2\)"),
        ({"undirected": True}, "undirected=True"),
        ({"loop_weight": 2.0}, "loop_weight=2.0"),
    ):
        with pytest.raises(ValueError, match=remedy):
            DualGCN(12, 4, 3, **options)(batch)
    with pytest.raises(ValueError, match="node id 40"):
        DualNeighborLoader(data, [2], [40])
