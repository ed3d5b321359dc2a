import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from pyg_dualgcn import suggest_labels
from tests.graphs import planted, with_targets, without

GROUPS, SIZE = 8, 25
GROUP = torch.arange(GROUPS * SIZE) // SIZE


def islands(features):
    """Groups with no edge between them."""
    ends = torch.randint(SIZE, (2, GROUPS, 150)) + SIZE * torch.arange(GROUPS)[:, None]
    data = Data(edge_index=to_undirected(ends.flatten(1)), num_nodes=len(GROUP))
    if features:
        data.x = torch.randn(GROUPS, features)[GROUP] + 0.3 * torch.randn(len(GROUP), features)
    return data


@pytest.mark.parametrize("features", [0, 10, 200])
def test_each_group_gets_a_label_in_one_batch_or_in_rounds(features):
    data = islands(features)
    assert len(GROUP[suggest_labels(data, GROUPS + 2)].unique()) == GROUPS
    data.y = torch.full_like(GROUP, -1)
    for seed in range(3):
        nodes = suggest_labels(data, 3, seed=seed)
        assert (data.y[nodes] == -1).all()
        data.y[nodes] = 0
    assert len(GROUP[data.y == 0].unique()) >= GROUPS - 1


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_all_unlabelled_nodes_can_be_asked_for_and_no_more(task):
    data = with_targets(task)
    data.y[::10] = -1 if task == "classification" else torch.nan
    free = (data.y.nan_to_num(-1).view(300, -1) == -1).all(1).nonzero()[:, 0]
    assert suggest_labels(data, len(free)).sort().values.equal(free)
    with pytest.raises(ValueError, match=f"only {len(free)} of the 300"):
        suggest_labels(data, len(free) + 1)


def test_the_masks_of_a_benchmark_say_what_is_labelled():
    data = without(planted(sparse=True, features=400), "val_mask", "test_mask")
    state, nodes = torch.get_rng_state(), suggest_labels(data, 20, seed=3)
    assert state.equal(torch.get_rng_state()) and not data.train_mask[nodes].any()
    data.y = data.y.flip(0)
    assert nodes.equal(suggest_labels(data, 20, seed=3))


def test_nodes_that_cannot_be_told_apart():
    for x in (None, torch.ones(30, 2)):
        data = Data(x=x, edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=30)
        assert len(suggest_labels(data, 12).unique()) == 12
