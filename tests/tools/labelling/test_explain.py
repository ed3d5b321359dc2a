import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import SAGEConv
from torch_geometric.utils import to_undirected

from pyg_dualgcn import DualGCN, Recipe, explain, fit, predict
from pyg_dualgcn.training.network.attribution import Attribution
from tests.graphs import close, planted, with_targets, without

SIZE, CAUSE = 600, 3


def infected():
    """A node is of class 1 if a neighbour has column `CAUSE` set. The others are noise."""
    edges = to_undirected(torch.randint(SIZE, (2, 2 * SIZE)))
    edges, x = edges[:, edges[0] != edges[1]], (torch.rand(SIZE, 10) < 0.1).float()
    carriers = torch.zeros(SIZE).index_add(0, edges[1], x[edges[0], CAUSE])
    return Data(x=x, edge_index=edges, y=(carriers > 0).long()), carriers


@pytest.mark.parametrize("residual", [False, True])
def test_the_planted_cause_is_found(residual):
    data, carriers = infected()
    settings = {"residual": residual, "second_graph": None, "node_dropout": 0.0, "dropout": 0.1}
    result = fit(data, Recipe(hops=None, num_layers=1, epochs=150, **settings))
    nodes = ((carriers == 1) & (result.predictions == 1) & (data.x[:, CAUSE] == 0)).nonzero()[
        :40, 0
    ]
    found = explain(result, data, nodes)
    firsts = [next(r for r in each.features if r.name != "(degree)") for each in found]
    columns = [first.position == CAUSE and first.share > 0 for first in firsts]
    neighbors = [data.x[each.neighbors[0].position, CAUSE] == 1 for each in found]
    assert len(found) == 40 and sum(columns) >= 36 and sum(neighbors) >= 36


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("options", [{}, {"hops": (3, 1)}, {"residual": True}])
def test_without_biases_the_terms_add_up_to_the_output(options, sparse):
    data = planted(features=400, sparse=sparse)
    model = DualGCN(400, 8, 3, bias=False, **options).eval()
    direction = torch.tensor([1.0, -0.25, -0.75])
    terms = Attribution(model, data).terms(5, direction)
    output = model.local_branch()(data.x, data.edge_index)[5] @ direction
    close([terms.by_node.sum(), terms.by_column.sum()], [output, output])


def test_removing_the_first_words_matters_most():
    data = planted(300, features=300, sparse=True)
    result, drops = fit(data, Recipe(epochs=60, hops=(2, 1))), []
    for each in explain(result, data, range(20), top=300):
        ranked = torch.tensor([reason.position for reason in each.features if reason.share > 0])
        chances = []
        for columns in (ranked[:10], ranked[torch.randperm(len(ranked))[:10]]):
            removed = Data(x=data.x.index_fill(1, columns, 0), edge_index=data.edge_index)
            chances.append(predict(result, removed)[each.node, int(each.target)])
        drops.append(result.probabilities[each.node].max() - torch.stack(chances))
        assert sum(abs(reason.share) for reason in each.features) == pytest.approx(1, abs=1e-4)
    first, random = torch.stack(drops).mean(0)
    assert first > 3 * random.abs()


@pytest.mark.parametrize("kind", ["multilabel", "regression", "blend", "featureless", "foreign"])
def test_every_kind_of_model(kind):
    data = with_targets(kind if kind in ("multilabel", "regression") else "classification")
    data = without(data, "x") if kind == "featureless" else data
    recipe = Recipe(epochs=20, blend=kind == "blend", residual=kind == "blend" or "auto")
    model = DualGCN(12, 8, 3, conv=SAGEConv) if kind == "foreign" else fit(data, recipe).model
    (found,) = explain(model, data, 7, top=300, target=1)
    assert found.value == pytest.approx(
        float(predict(model, data, output="calibrated")[7, 1]), abs=1e-4
    )
    shares = [found.own_share, *(each.share for each in found.neighbors)]
    assert sum(map(abs, shares)) == pytest.approx(1, abs=1e-4)
    assert len(found.nearest) == 5 and found.features
    assert not any(data.test_mask[each.position] or each.position == 7 for each in found.nearest)


@pytest.mark.parametrize(
    ("nodes", "message"), [("x", "no node with the id 'x'"), ([90], "below 90")]
)
def test_an_unknown_node(nodes, message):
    with pytest.raises(ValueError, match=message):
        explain(DualGCN(12, 8, 3), planted(), nodes)


@pytest.mark.parametrize(("split", "allowed"), [(None, range(30, 60)), (1, range(30, 90))])
def test_of_masks_with_several_columns_no_test_label_is_shown(split, allowed):
    data = planted()
    data.train_mask, data.test_mask = (
        torch.stack([data.train_mask, data.test_mask], 1),
        torch.stack([data.test_mask, data.train_mask], 1),
    )
    result = fit(data, Recipe(epochs=2, hops=(1, 1)), split=1)
    found = explain(result, data, range(0, 90, 3), split=split)
    shown = {each.position for why in found for each in why.nearest}
    assert shown <= set(allowed) and max(shown) > allowed[-1] - 30
