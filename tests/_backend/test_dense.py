import pytest
import torch
import torch.nn.functional as F

from pyg_dualgcn import DualGCN, PPMITransform, portable
from pyg_dualgcn._backend.ops import dense
from tests.graphs import close, planted, random_edges, with_biases


def agree(fast, plain, inputs):
    leaves = [each.requires_grad_() for each in inputs if each is not None]
    out, expected = fast(*inputs), plain(*inputs)
    grad = torch.randn_like(out) / len(out) ** 0.5
    close(out, expected)
    expected_grads = torch.autograd.grad(expected, leaves, grad)
    close(torch.autograd.grad(out, leaves, grad, retain_graph=True), expected_grads)
    close(torch.autograd.grad(out, leaves, grad, create_graph=True), expected_grads)


@pytest.mark.parametrize("rows", [1, 6, 1027])
@pytest.mark.parametrize(("width", "outputs"), [(32, 32), (32, 96), (128, 64)])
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


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(("width", "bias", "rate"), [(32, True, 0.3), (64, False, 0.0)])
def test_a_fused_block_equals_its_layers(width, bias, rate, create_graph, set_threads):
    set_threads(3)
    data = planted(1027)
    data.edge_index, data.edge_weight = random_edges(1027, 5000)
    data = PPMITransform()(data)
    model = with_biases(DualGCN(12, width, 3, residual=True, bias=bias, dropout=rate))

    def run():
        torch.manual_seed(1)
        output = torch.stack(list(model.embed(data)))
        leaves = [p for name, p in model.named_parameters() if "head" not in name]
        loss = (output * torch.randn_like(output)).sum() / 1000
        nodes = {
            type(node).__name__ for node, _ in output.grad_fn.next_functions[0][0].next_functions
        }
        return "_BlocksBackward" in nodes, [
            output,
            *torch.autograd.grad(loss, leaves, create_graph=create_graph),
        ]

    was_fused, found = run()
    for block in model.trunk.blocks:
        block.norm.register_forward_hook(lambda *_: None)
    is_fused, expected = run()
    assert was_fused and not is_fused
    close(found, expected, 2e-3)  # A unit that rounds to the other side of zero moves a gradient.


@pytest.mark.parametrize("odd", [None, "eps", "improved"])
def test_blocks_that_differ_keep_their_own_settings(odd):
    data = planted(1027)
    model = with_biases(DualGCN(12, 32, 3, num_layers=3, residual=True)).eval().local_branch()
    for block in model.model.trunk.blocks:
        torch.nn.init.normal_(block.out.weight, std=0.2)
    model.model.trunk.blocks[1].norm.eps = 1.0 if odd == "eps" else 1e-5
    model.model.convs[1].improved = odd == "improved"
    with torch.no_grad():
        found = model(data.x, data.edge_index)
        with portable():
            close(found, model(data.x, data.edge_index), 1e-4)
