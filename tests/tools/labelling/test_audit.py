import pytest
import torch

from pyg_dualgcn import Recipe, audit_labels
from tests.graphs import planted, with_targets, without

QUICK = Recipe(epochs=25, hops=None, node_dropout=0.0)


@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_wrong_labels_come_first(task):
    data = without(with_targets(task), "train_mask", "val_mask", "test_mask")
    truth = data.y.clone()
    is_known = (truth.nan_to_num(-1).view(300, -1) != -1).all(1)
    wrong = 3 * (is_known[::3] & is_known[2::3]).nonzero()[:5, 0]  # Class 0 gets class 2's targets.
    data.y[wrong] = truth[wrong + 2]
    found = audit_labels(data, recipe=QUICK)
    assert len(set(found.nodes[:8].tolist()) & set(wrong.tolist())) >= 4
    assert (found.scores.diff() <= 0).all()
    assert found.given.nan_to_num().equal(data.y[found.nodes].nan_to_num())
    is_wrong = torch.isin(found.nodes, wrong)
    errors = [
        (each[is_wrong].double() - truth[found.nodes[is_wrong]]).abs().sum() for each in found[1:3]
    ]
    assert errors[1] < errors[0] / 2


def test_test_labels_are_neither_audited_nor_read():
    data = planted()
    first = audit_labels(data, recipe=QUICK)
    data.y = data.y.masked_fill(data.test_mask, 0)
    assert first.scores.equal(audit_labels(data, recipe=QUICK).scores)
    assert sorted(first.nodes.tolist()) == list(range(60))


def test_a_label_does_not_vouch_for_itself():
    data = planted()
    data.y[0] = 3
    found = audit_labels(data, recipe=QUICK)
    assert found.nodes[0] == 0 and found.suggested[0] == 0


@pytest.mark.parametrize(
    ("count", "classes", "message"), [(6, 3, "at least 10"), (12, 6, "3 labels a")]
)
def test_too_few_labels(count, classes, message):
    data = planted(classes=classes)
    data.y[count:] = -1
    with pytest.raises(ValueError, match=message):
        audit_labels(data)


def test_masks_with_several_columns_need_their_split_named():
    data = planted()
    data.train_mask, data.test_mask = (
        torch.stack([data.train_mask, data.test_mask], 1),
        torch.stack([data.test_mask, data.train_mask], 1),
    )
    with pytest.raises(ValueError, match=r"hold 2 splits.*split=0"):
        audit_labels(data)
    audit = audit_labels(data, split=1, recipe=Recipe(epochs=2, hops=(1, 1)))
    assert sorted(audit.nodes.tolist()) == list(range(30, 90))
