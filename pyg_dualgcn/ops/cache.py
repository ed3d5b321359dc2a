"""Results that are kept for as long as the tensors they came from live unchanged."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Value = TypeVar("Value")

_PROBES = 256
_entries: dict[Hashable, tuple[Any, Any, list[weakref.ref[Tensor]]]] = {}


def cached(tag: Hashable, tensors: Sequence[Tensor | None], build: Callable[[], Value]) -> Value:
    """Return ``build()``, or its earlier result for the same tag and tensors.

    The result must not refer to the tensors, or they would never be freed.
    """
    present = [tensor for tensor in tensors if tensor is not None]
    if any(tensor.is_inference() for tensor in present):  # These count no edits.
        with torch.no_grad():
            return build()

    key = (tag, *map(id, tensors))
    stamps = [_stamp(tensor) for tensor in present]
    entry = _entries.get(key)
    if entry is not None and entry[0] == stamps:
        return cast(Value, entry[1])

    # What is built during inference must still serve a later training step.
    with torch.inference_mode(False), torch.no_grad():
        value = build()

    def evict(_: object, entries: dict[Hashable, Any] = _entries) -> None:
        entries.pop(key, None)

    _entries[key] = (stamps, value, [weakref.ref(tensor, evict) for tensor in present])
    return value


def clear_cache() -> None:
    """Forget every normalised graph and sparse feature matrix that is kept between calls.

    Needed only after changing a few entries of a tensor through ``.data`` or a NumPy view,
    which torch does not record.
    """
    _entries.clear()


def _stamp(tensor: Tensor) -> tuple[Any, ...]:
    if tensor.layout != torch.strided:
        values = tensor._values() if tensor.is_sparse else tensor.values()
        return tensor._version, tensor.shape, _stamp(values)
    probe = b""
    if tensor.is_cpu and tensor.dtype != torch.bfloat16:
        # Writes through `.data` or NumPy skip the version counter; a sample shows broad ones.
        probe = tensor.numpy(force=True).flat[:: tensor.numel() // _PROBES | 1].tobytes()
    return tensor._version, tensor.data_ptr(), tensor.shape, tensor.stride(), probe
