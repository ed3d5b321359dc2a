"""Results that are kept for as long as the tensors they came from live unchanged."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from pyg_dualgcn._backend.ops.snapshot import Snapshot

Value = TypeVar("Value")


class _Source(NamedTuple):
    snapshot: Snapshot
    keys: set[Hashable]  # Of the results that came from the tensor.
    reference: "weakref.ref[Tensor]"  # Calls back when the tensor is freed.


_results: dict[Hashable, Any] = {}
_sources: dict[int, _Source] = {}


class TensorCache:
    """The cache, as one forward pass uses it. It checks each tensor at most once.

    Every value is read. The exception is a tensor outside the CPU while ``training``, since
    reading it would stall its device.
    """

    def __init__(self, training: bool = False) -> None:
        self.training = training
        self._read: dict[int, Tensor] = {}  # Held, so that no other tensor can take the id.

    def get(
        self, tag: Hashable, tensors: Sequence[Tensor | None], build: Callable[[], Value]
    ) -> Value:
        """``build()``, or its earlier result for the same tag and tensors.

        The result must not refer to the tensors, or they would never be freed.
        """
        key = (tag, *map(id, tensors))
        present = [tensor for tensor in tensors if tensor is not None]
        is_known = key in _results
        if not is_known and any(tensor.is_inference() for tensor in present):
            with torch.no_grad():  # Such a tensor has no edit counter.
                return build()

        # A new result must come from exactly the contents that were hashed.
        may_stall = not (self.training and is_known)
        for tensor in present:
            if id(tensor) not in self._read:
                self._check(tensor, may_stall)
        if (kept := _results.get(key, _results)) is not _results:
            return cast(Value, kept)

        # What is built during inference must still serve a later training step.
        with torch.inference_mode(False), torch.no_grad():
            value = build()
        _results[key] = value
        for tensor in present:
            (_sources.get(id(tensor)) or _add_source(tensor)).keys.add(key)
        return value

    def _check(self, tensor: Tensor, may_stall: bool) -> None:
        """Forget all that came from the tensor, if it has changed."""
        known = _sources.get(id(tensor))
        if known is not None and not known.snapshot.matches(tensor, may_stall):
            _forget(id(tensor))
        self._read[id(tensor)] = tensor


def clear_cache() -> None:
    """Forget every PPMI graph, normalised graph and sparse feature matrix kept between calls.

    This frees their memory. In a training loop, it also makes the next step see an edit that
    torch did not record: one made through ``.data`` to a tensor on a GPU.
    """
    _results.clear()
    _sources.clear()


def _add_source(tensor: Tensor) -> _Source:
    identity = id(tensor)
    reference = weakref.ref(tensor, lambda _, forget=_forget: forget(identity))  # type: ignore[misc]
    source = _sources[identity] = _Source(Snapshot(tensor), set(), reference)
    return source


def _forget(identity: int) -> None:
    known = _sources.pop(identity, None)
    for key in () if known is None else list(known.keys):
        _results.pop(key, None)
        for other in cast(tuple[int, ...], key)[1:]:
            if (source := _sources.get(other)) is not None:
                source.keys.discard(key)
