"""Trains and predicts on a simulated device that, like MPS, has no float64 and no CSR tensors.

A device cannot be unregistered, so this is a program of its own.
"""

import copy

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from pyg_dualgcn import DualGCN, GCNConv, PPMITransform, Recipe, dual_loss, fit, predict
from tests.graphs import close, planted, with_targets


class Backend(backend_registration._DummyBackendModule):
    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        pass

    def get_amp_supported_dtype(self):
        return [torch.float16]


backend_registration._setup_privateuseone_for_python_backend("limited", Backend())
DEVICE = torch.device("limited", 0)
TAKE_HOST_TENSORS = ("copy_", "index.", "index_put", "_index_put", "_has_compatible")


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    longest = 0  # Of all dimensions so far.

    def __new__(cls, host):
        assert host.dtype != torch.float64 and host.layout == torch.strided
        tensor = cls._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=DEVICE
        )
        tensor.host, cls.longest = host, max([cls.longest, *host.shape])
        return tensor

    def numpy(self, *, force):
        return self.host.numpy()

    def tolist(self):
        return self.host.tolist()

    def data_ptr(self):
        return self.host.data_ptr()

    def __deepcopy__(self, memo):
        clone = OnDevice(self.host.clone())
        return torch.nn.Parameter(clone) if isinstance(self, torch.nn.Parameter) else clone

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return run_on_host(operator, args, dict(kwargs or {}))


def run_on_host(operator, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    is_on_device = any(isinstance(each, OnDevice) for each in tensors)
    if is_on_device and not operator.__name__.startswith(TAKE_HOST_TENSORS):
        assert all(isinstance(each, OnDevice) or not each.dim() for each in tensors), operator
    if kwargs.get("device") is not None:
        is_on_device, kwargs["device"] = kwargs["device"].type == DEVICE.type, torch.device("cpu")
    host_args, host_kwargs = tree_map(lambda each: getattr(each, "host", each), (args, kwargs))
    out = operator(*host_args, **host_kwargs)
    if not is_on_device:
        return out
    if operator.__name__.split(".")[0].endswith("_"):
        return args[0]
    return tree_map(lambda each: OnDevice(each) if isinstance(each, torch.Tensor) else each, out)


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return run_on_host(operator, args, dict(kwargs or {}))


class Literals(TorchFunctionMode):
    """Tensors from Python's values are made out of sight of ``Operators``."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        return function(*args, **kwargs)


def check_layer():
    data, conv = planted(300, features=128, sparse=True), GCNConv(128, 4)
    expected = conv(data.x, data.edge_index)
    with Operators(), Literals():
        close(conv.to(DEVICE)(data.x.to(DEVICE), data.edge_index.to(DEVICE)).cpu(), expected)


def check_step(task, outputs, **options):
    def gradients(model, data):
        loss = dual_loss(model(data), data.y, data.train_mask, 1.0, task=task)
        return [each.cpu() for each in torch.autograd.grad(loss, list(model.parameters()))]

    data = PPMITransform()(with_targets(task))
    model = DualGCN(12, 8, outputs, dropout=0.0, **options)
    expected, twin = gradients(model, data), copy.deepcopy(model)
    with Operators(), Literals():
        close(gradients(twin.to(DEVICE), data.to(DEVICE)), expected, 1e-2)


def check_fit(data, **options):
    with Operators(), Literals():
        result = fit(data, Recipe(epochs=2), device=DEVICE, **options)
        assert next(result.model.parameters()).device == DEVICE
        predictions = predict(result, data, output="predictions").cpu()
    close(predictions, result.predictions)


def check_that_memory_follows_the_batch():
    data, OnDevice.longest = planted(6000), 0
    with Operators(), Literals():
        result = fit(data, Recipe(epochs=2, fanout=3), device=DEVICE, batch_size=8)
    assert any("residual" in each["name"] for each in result.candidates)
    assert 8 < OnDevice.longest < 2000


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.autograd.set_multithreading_enabled(False)
    check_layer()
    check_step("classification", 3, hops=(2, 1))
    check_step("multilabel", 4, residual=True)
    check_step("regression", 2)
    check_fit(planted(classes=2))
    check_fit(planted(300, features=128, sparse=True), batch_size=20)
    check_fit(with_targets("multilabel"))
    check_fit(with_targets("regression"))
    doubles = planted()
    doubles.x, doubles.edge_weight = doubles.x.double(), torch.rand(doubles.num_edges).double()
    check_fit(doubles)
    check_that_memory_follows_the_batch()
