import pytest
import torch
import torch.nn.functional as F

from pyg_dualgcn import AddPPMIEmbedding, ppmi_embedding
from tests.graphs import PATH, close, dense, hop_mean, normalized, planted, without
from tests.transforms.ppmi.definition import plain_ppmi


@pytest.mark.parametrize("walk_length", [1, 3])
def test_equals_the_exact_factorisation_up_to_a_rotation(walk_length):
    index = planted(30).edge_index
    weight = 1.0 + (index.sum(0) % 3)
    graph = dense(index, weight / weight.median(), 30)
    ppmi = plain_ppmi(graph, walk_length, "start", self_loops=walk_length > 1).float()
    left, strengths, _ = torch.linalg.svd(ppmi)
    expected = F.normalize((left * strengths.sqrt())[:, :20])
    expected = F.normalize(hop_mean(normalized(graph, 1.0), walk_length - 1) @ expected)
    vectors = ppmi_embedding(index, weight * 1e-4, dim=20, walk_length=walk_length)
    close(vectors @ vectors.t(), expected @ expected.t(), 1e-3)


def test_is_seeded_finds_communities_and_leaves_the_generator_alone():
    data, state = planted(600), torch.get_rng_state()
    first, again, other = (ppmi_embedding(data.edge_index, dim=8, seed=s) for s in (1, 1, 2))
    assert torch.equal(state, torch.get_rng_state())
    close(first, again)
    assert not torch.allclose(first, other, atol=1e-3)
    centres = torch.stack([first[data.y == label].mean(0) for label in range(3)])
    assert ((first @ centres.t()).argmax(1) == data.y).float().mean() > 0.9


@pytest.mark.parametrize("walk_length", [1, 3])
def test_tiny_graphs_and_isolated_nodes(walk_length):
    for edges, size in ((PATH, 5), (PATH[:, :0], 2), (PATH[:, :0], 0)):
        vectors = ppmi_embedding(edges, None, size, walk_length=walk_length)
        assert vectors.shape == (size, 128) and vectors.isfinite().all()


def test_the_transform_sets_an_attribute_or_extends_x():
    data = planted()
    expected = ppmi_embedding(data.edge_index, dim=4)
    close(AddPPMIEmbedding(4)(data).ppmi_embedding, expected)
    close(AddPPMIEmbedding(4, None)(without(data, "x")).x, expected)
    for x in (data.x, data.x.to_sparse_csr()):
        extended = AddPPMIEmbedding(4, None)(data.clone().update({"x": x})).x
        close(extended.to_dense(), torch.cat([data.x, expected], 1))
    assert "ppmi_embedding" not in data and "dim=4" in repr(AddPPMIEmbedding(4))
    with pytest.raises(ValueError, match="dim"):
        AddPPMIEmbedding(0)
