import pytest
import torch
import torch.nn.functional as F

from pyg_dualgcn.ops import dense
from tests.graphs import close


def agree(fast, plain, inputs):
    leaves = [each.requires_grad_() for each in inputs if each is not None]
    out, expected = fast(*inputs), plain(*inputs)
    grad = torch.randn_like(out) / len(out) ** 0.5
    close(out, expected)
    expected_grads = torch.autograd.grad(expected, leaves, grad)
    close(torch.autograd.grad(out, leaves, grad, retain_graph=True), expected_grads)
    close(torch.autograd.grad(out, leaves, grad, create_graph=True), expected_grads)


@pytest.mark.parametrize("rows", [1, 6, 1027])
@pytest.mark.parametrize(("width", "outputs"), [(16, 16), (32, 48), (128, 64)])
@pytest.mark.parametrize("bias", [False, True])
def test_kernels_equal_torch(rows, width, outputs, bias, set_threads):
    set_threads(3)
    x = 5 + torch.randn(rows, width)
    weight = torch.randn(outputs, width) / width**0.5
    agree(dense.linear, F.linear, [x, weight, torch.randn(outputs) if bias else None])
    agree(
        lambda *inputs: dense.layer_norm(*inputs, 1e-5),
        lambda x, weight, bias: F.layer_norm(x, [width], weight, bias),
        [x, torch.randn(width), torch.randn(width) if bias else None],
    )


def test_other_shapes_are_left_to_torch():
    assert dense.suits(torch.ones(2000, 32), torch.ones(64, 32))
    assert not dense.suits(torch.ones(2000, 32), torch.ones(7, 32))
    assert not dense.suits(torch.ones(2000, 32), torch.ones(32, 16))
    assert not dense.suits(torch.ones(2000, 32).double(), torch.ones(32, 32).double())
