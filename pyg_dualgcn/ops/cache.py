"""Results that are kept for as long as the tensors they came from live unchanged."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

Value = TypeVar("Value")

_PROBES = 16
_entries: dict[Hashable, tuple[list["_Stamp"], Any]] = {}


def cached(tag: Hashable, tensors: Sequence[Tensor | None], build: Callable[[], Value]) -> Value:
    """Return ``build()``, or its earlier result for the same tag and tensors.

    The result must not refer to the tensors, or they would never be freed.
    """
    key = (tag, *map(id, tensors))
    entry = _entries.get(key)
    if entry is not None and all(stamp.holds() for stamp in entry[0]):
        return cast(Value, entry[1])

    present = [tensor for tensor in tensors if tensor is not None]
    if any(tensor.is_inference() for tensor in present):  # These count no edits.
        with torch.no_grad():
            return build()

    # What is built during inference must still serve a later training step.
    with torch.inference_mode(False), torch.no_grad():
        value = build()

    def evict(_: object, entries: dict[Hashable, Any] = _entries) -> None:
        entries.pop(key, None)

    _entries[key] = ([_Stamp(tensor, evict) for tensor in present], value)
    return value


def clear_cache() -> None:
    """Forget every normalised graph and sparse feature matrix that is kept between calls.

    Needed only after changing a few entries of a tensor through ``.data`` or a NumPy view,
    which torch does not record.
    """
    _entries.clear()


class _Stamp:
    """What a tensor looked like, without keeping it alive."""

    def __init__(self, tensor: Tensor, on_free: Callable[[object], None]) -> None:
        self._tensor = weakref.ref(tensor, on_free)
        self._state = _state(tensor)
        # Writes through `.data` or NumPy skip the version counter; a sample shows broad ones.
        values = _values(tensor)
        readable = values.is_cpu and values.dtype != torch.bfloat16 and values.is_contiguous()
        flat = values.detach().numpy().ravel() if readable else np.empty(0)
        self._probe = flat[:: len(flat) // _PROBES | 1]
        self._sample = self._probe.tobytes()

    def holds(self) -> bool:
        tensor = self._tensor()
        # The probe's memory is valid only while the address in the state is unchanged.
        if tensor is None or _state(tensor) != self._state:
            return False
        return self._probe.tobytes() == self._sample


def _values(tensor: Tensor) -> Tensor:
    if tensor.layout == torch.strided:
        return tensor
    return tensor._values() if tensor.is_sparse else tensor.values()


def _state(tensor: Tensor) -> tuple[Any, ...]:
    values = _values(tensor)
    return tensor._version, values.data_ptr(), tensor.shape, values.stride()
