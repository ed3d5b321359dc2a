"""Finding the entry that an error message should name."""

import numpy as np
from torch import Tensor


def first_true(flags: Tensor) -> list[int] | None:
    """The position of the first true entry, if there is one."""
    if not flags.any():
        return None
    array = flags.numpy(force=True)
    return [int(index) for index in np.unravel_index(array.argmax(), array.shape)]
