"""What every step that is fitted to data has in common."""

import torch
from torch import Tensor


class FittedStep(torch.nn.Module):
    """The class method ``fitted`` makes one from data, and returns nothing else.

    The constructor takes only JSON values, which a saved model keeps. What the step learns is in
    the buffers that it names here. They are None until ``fitted`` or ``load_state_dict`` sets them.
    """

    def __init__(self, *buffers: str) -> None:
        super().__init__()
        allow_new_buffers(self, *buffers)


def allow_new_buffers(module: torch.nn.Module, *names: str) -> None:
    """Add empty buffers, into which a fresh module can load those of a trained one."""
    for name in names:
        module.register_buffer(name, None)
    module.register_load_state_dict_pre_hook(_make_room)


def _make_room(module: torch.nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    for name, buffer in module._buffers.items():  # noqa: SLF001 (Nothing else lists empty ones.)
        if buffer is None and prefix + name in state:
            setattr(module, name, torch.empty_like(state[prefix + name]))
