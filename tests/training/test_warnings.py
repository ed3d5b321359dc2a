"""Warnings name the caller's line, since Python shows each only once for a line."""

import pytest
import torch

from pyg_dualgcn import Recipe, explain, fit, predict
from tests.graphs import planted

QUICK = Recipe(epochs=2, edge_summaries=True, second_graph=None)


def test_they_point_at_the_caller():
    data = planted()
    data.y[-1] = 3
    other = data.clone()
    other.x[0] += 100
    with pytest.warns(UserWarning) as found:
        result = fit(data, QUICK)
        predict(result, other)
        explain(result, other, 0)
    for words in ("no training node has", "far outside"):
        assert {each.filename for each in found if words in str(each.message)} == {__file__}


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
def test_a_column_that_float32_would_erase_is_refused(dtype):
    data = planted()
    data.x = torch.stack([data.y, 1_700_000_000 + 20 * data.y], 1).to(dtype)
    with pytest.raises(ValueError, match=r"columns \[1\] of 'x'"):
        fit(data, QUICK)
    data.x[:, 1] -= 1_700_000_020
    assert fit(data, QUICK).probabilities.isfinite().all()
