import pytest

from pyg_dualgcn import DualGCN, DualNeighborLoader, Recipe, fit, ppmi_embedding
from pyg_dualgcn._backend.ops import memory
from pyg_dualgcn.training.data.dataset import SplitDataset
from tests.graphs import PATH, planted


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "_host_memory", lambda: 10**9)
    monkeypatch.setattr(SplitDataset, "_branch_graphs", None)  # No work may begin.


def test_endless_hops_are_refused_wherever_they_are_given():
    for make in (Recipe, lambda hops: DualGCN(2, 2, 2, hops=hops)):
        with pytest.raises(ValueError, match="2,000,000,004 products"):
            make(hops=(10**9, 2))
    with pytest.raises(ValueError, match="products"):
        DualNeighborLoader(planted(), hops=(2, 10**9))


@pytest.mark.parametrize(
    ("settings", "batch_size", "estimate"),
    [
        ({"hidden_channels": 10**7}, None, r"hidden_channels=10000000 .* 6 GB, .* has 1 GB"),
        ({"hidden_channels": 10**400}, None, r"e\+393 GB"),
        ({"hidden_channels": 10**4, "residual": True}, 10, r"9\.61 GB"),
        ({"num_layers": 10**9}, None, "num_layers=1000000000 .* GB"),
        ({"num_layers": 10**6, "hidden_channels": 1}, None, "num_layers=1000000 .* GB"),
        ({"hops": (10**5, 2), "epochs": 10**5}, None, r"e\+14 multiplications"),
        ({"hops": (10**5, 2)}, 90, r"2\.16 GB"),
    ],
)
def test_fit_refuses_at_once_with_the_estimate(settings, batch_size, estimate):
    with pytest.raises(ValueError, match=estimate):
        fit(planted(), Recipe(**settings), batch_size=batch_size)


def test_a_model_or_embedding_that_cannot_fit_is_refused():
    for width, depth in ((10**5, 3), (1, 10**9)):
        with pytest.raises(ValueError, match="GB"):
            DualGCN(2, width, 2, depth)
    with pytest.raises(ValueError, match="24 GB"):
        ppmi_embedding(PATH, dim=10**9)


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_estimate_counts_the_weight_matrices(depth, residual):
    model = DualGCN(5, 7, 3, depth, residual=residual)
    weights = sum(each.numel() for each in model.parameters() if each.dim() == 2)
    assert memory.count_weights((5, 7, 3), depth, residual) == weights
