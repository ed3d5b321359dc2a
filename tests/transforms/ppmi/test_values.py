from itertools import combinations, product

import pytest
import torch
from torch_geometric.datasets import KarateClub

from pyg_dualgcn import PPMITransform, compute_ppmi
from tests.graphs import PATH, close, dense, planted, random_edges
from tests.transforms.ppmi.definition import plain_ppmi


def enumerated(index, weight, nodes, walk_length=2, pairs="all", self_loops=True, shift=1.0):
    """PPMI from a list of every walk, with its probability."""
    graph = dense(index, weight, nodes).double()
    graph = graph.maximum(graph.t())
    graph += torch.diag((graph.diag() == 0) * float(self_loops))
    step = (graph / graph.sum(1, keepdim=True)).nan_to_num().tolist()
    counts = [[0.0] * nodes for _ in range(nodes)]
    for walk in product(range(nodes), repeat=walk_length + 1):
        chance = 1.0
        for position in range(walk_length):
            chance *= step[walk[position]][walk[position + 1]]
        for s, t in combinations(range(walk_length + 1), 2):
            if pairs == "all" or s == 0:
                counts[walk[s]][walk[t]] += chance
                counts[walk[t]][walk[s]] += chance
    counts = torch.tensor(counts, dtype=torch.float64)
    sums = counts.sum(1)
    return (
        (counts * counts.sum() / sums.outer(sums) / shift).log().nan_to_num().clamp(min=0).float()
    )


def ppmi(index, weight, nodes, **options):
    return dense(*compute_ppmi(index, weight, nodes, **options), nodes)


@pytest.mark.parametrize("walk_length", [1, 2, 3])
@pytest.mark.parametrize("pairs", ["all", "start"])
@pytest.mark.parametrize("self_loops", [True, False])
@pytest.mark.parametrize("shift", [1.0, 1.3, 0.5])
def test_expectation_equals_all_walks(walk_length, pairs, self_loops, shift):
    index, weight = random_edges(6, 9, walk_length)
    index, weight = torch.cat([index, index[:, -2:]], 1), torch.cat([weight, weight[:2]])
    options = {"walk_length": walk_length, "pairs": pairs, "self_loops": self_loops, "shift": shift}
    close(
        plain_ppmi(dense(index, weight, 7), **options).float(),
        enumerated(index, weight, 7, **options),
    )
    close(ppmi(index, weight, 7, top_k=None, **options), enumerated(index, weight, 7, **options))


@pytest.mark.parametrize("seed", range(12))
def test_the_fast_build_equals_the_definition(seed):
    index, weight = random_edges(150, 600, seed)
    options = {
        "walk_length": 1 + seed % 4,
        "pairs": ["all", "start"][seed % 2],
        "shift": [1.0, 0.5, 2.0][seed % 3],
        "top_k": [None, 5][seed // 6],
    }
    expected = plain_ppmi(dense(index, weight, 150), **options)
    close(ppmi(index, weight, 150, row_budget=None, **options), expected.float())


@pytest.mark.parametrize("pairs", ["all", "start"])
@pytest.mark.parametrize("self_loops", [True, False])
def test_sampled_walks_converge(pairs, self_loops):
    graph, options = (
        (*random_edges(8, 14), 9),
        {"pairs": pairs, "self_loops": self_loops, "walk_length": 3},
    )
    exact = ppmi(*graph, **options)
    few, many = ((ppmi(*graph, num_walks=n, **options) - exact).abs().max() for n in (20, 50_000))
    assert many < 0.03 < few


@pytest.mark.parametrize("seed", range(10))
def test_symmetric_and_equivariant(seed):
    index, weight = random_edges(25, 10 + 8 * seed, seed)
    matrix = ppmi(index, weight, 25, top_k=None, walk_length=1 + seed % 4)
    assert torch.equal(matrix, matrix.t())
    order = torch.randperm(25)
    moved = ppmi(order[index], weight, 25, top_k=None, walk_length=1 + seed % 4)
    close(moved[order][:, order], matrix)


@pytest.mark.parametrize("top_k", [1, 3, 8])
def test_top_k_keeps_the_largest_and_their_mirror_images(top_k):
    index, weight = random_edges(40, 200)
    full = ppmi(index, weight, 40, top_k=None)
    keep = torch.zeros(40, 40, dtype=torch.bool).scatter(1, full.topk(top_k).indices, True)
    close(ppmi(index, weight, 40, top_k=top_k), full * (keep | keep.t()))


def star(leaves):
    return torch.stack([torch.zeros(leaves, dtype=torch.long), torch.arange(1, leaves + 1)])


@pytest.mark.parametrize("row_budget", [None, 64])
def test_ties_behind_a_hub_favour_no_node(row_budget):
    index, weight = compute_ppmi(star(1000), top_k=4, row_budget=row_budget, shift=0.01)
    assert (weight > 0).all()
    assert index.size(1) <= 2 * 4 * 1001
    assert index[0].bincount()[1:].max() < 20


def test_rows_within_budget_are_exact():
    graph = (*random_edges(200, 600), 200)
    close(ppmi(*graph), ppmi(*graph, row_budget=None), 1e-5)


@pytest.mark.parametrize("options", [{"num_walks": 20}, {"row_budget": 64, "walk_length": 3}])
def test_a_seed_decides_the_graph_at_any_thread_count(options, set_threads):
    index = planted(6000).edge_index
    set_threads(1)
    expected = compute_ppmi(index, **options)
    set_threads(4)
    close(compute_ppmi(index, **options), expected, 0)
    assert not torch.equal(compute_ppmi(index, seed=1, **options)[1], expected[1])


@pytest.mark.parametrize("num_walks", [None, 3])
def test_degenerate_graphs(num_walks):
    none = torch.empty(2, 0, dtype=torch.long)
    close(ppmi(none, None, 4, num_walks=num_walks), torch.eye(4) * torch.tensor(4.0).log())
    assert compute_ppmi(none, num_walks=num_walks)[0].shape == (2, 0)
    for options in ({"num_nodes": 1}, {"num_nodes": 3, "self_loops": False}):
        assert compute_ppmi(none, num_walks=num_walks, **options)[0].shape == (2, 0)
    with pytest.warns(UserWarning, match="smaller shift"):
        assert compute_ppmi(none, None, 4, num_walks=num_walks, shift=5)[0].shape == (2, 0)


def test_long_walks_on_a_small_graph_stay_useful():
    data = PPMITransform(walk_length=10)(KarateClub()[0])
    source, target = data.ppmi_edge_index
    assert source[source != target].unique().numel() == 34
    assert (data.y[source] == data.y[target])[source != target].float().mean() > 0.5
    with pytest.warns(UserWarning, match="shift=100"):
        PPMITransform(shift=100)(data)


@pytest.mark.parametrize(
    "options",
    [
        {"walk_length": 10**9},
        {"walk_length": 10**30},
        {"num_walks": 10**12},
        {"top_k": None},
        {"max_work": 10},
    ],
)
def test_costly_settings_are_refused(options):
    with pytest.raises(ValueError, match=r"estimated \d.*above max_"):
        compute_ppmi(star(200_000), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"walk_length": 0},
        {"walk_length": 1.5},
        {"num_walks": 0},
        {"pairs": "some"},
        {"top_k": -1},
        {"shift": 0},
        {"shift": float("nan")},
        {"seed": -1},
        {"self_loops": "no"},
    ],
)
def test_bad_settings_are_named(options):
    for build in (lambda: PPMITransform(**options), lambda: compute_ppmi(PATH, **options)):
        with pytest.raises((ValueError, TypeError), match=next(iter(options))):
            build()


def test_interrupt_stops_a_long_build(monkeypatch):
    from pyg_dualgcn.transforms.ppmi import build, counts

    blocks, fill = [], counts.ExpectedCounts.fill
    monkeypatch.setattr(counts.ExpectedCounts, "fill", lambda *a: blocks.append(fill(*a)))
    compute_ppmi(star(50_000))
    total = len(blocks)

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(build, "tqdm", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compute_ppmi(star(50_000))
    assert len(blocks) - total < total / 2


def test_transform_changes_nothing_else_and_lists_its_settings():
    data = planted()
    out = PPMITransform()(data)
    assert set(out.keys()) - set(data.keys()) == {
        "ppmi_edge_index",
        "ppmi_edge_weight",
        "ppmi_checksum",
        "ppmi_edge_count",
    }
    assert all(out[name] is value for name, value in data)
    assert repr(PPMITransform(3, top_k=None)).startswith(
        "PPMITransform(walk_length=3, num_walks=None, pairs='all', self_loops=True, top_k=None, "
        "shift=1.0, seed=0, row_budget=2048"
    )
