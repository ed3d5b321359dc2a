"""Checks of scalar arguments, so that every one is refused in the same words."""

import math
from collections.abc import Callable, Collection, Hashable
from numbers import Integral, Real
from typing import Any

_MAX_HOPS = 100_000


def check_int(name: str, value: object, minimum: int | None = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"'{name}' must be an integer (got {value!r})")
    if minimum is not None and int(value) < minimum:
        raise ValueError(f"'{name}' must be at least {minimum} (got {value})")
    return int(value)


def check_float(name: str, value: object, *, positive: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"'{name}' must be a number (got {value!r})")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        bound = "above 0" if positive else "at least 0"
        raise ValueError(f"'{name}' must be finite and {bound} (got {value})")
    return number


def check_rate(name: str, value: object) -> float:
    rate = check_float(name, value)
    if rate >= 1:
        raise ValueError(f"'{name}' must be at least 0 and below 1 (got {value})")
    return rate


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"'{name}' must be one of {listed} (got {value!r})")


def check_hops(hops: object) -> tuple[int, int] | None:
    if hops is None:
        return None
    if not isinstance(hops, tuple | list) or len(hops) != 2:
        raise TypeError(f"'hops' must be a pair (local, ppmi), such as (8, 2) (got {hops!r})")
    local, ppmi = check_int("hops", hops[0], 0), check_int("hops", hops[1], 0)
    if max(local, ppmi) > _MAX_HOPS:
        raise ValueError(
            f"hops=({local}, {ppmi}) would take {2 * (local + ppmi):,} products with a graph in "
            f"every training step. Use at most {_MAX_HOPS:,} hops: more than 20 seldom help"
        )
    return local, ppmi


def check_share(name: str, value: object) -> float:
    share = check_float(name, value)
    if share > 1:
        raise ValueError(f"'{name}' must be from 0 to 1 (got {value})")
    return share


def check_fields(
    settings: object, check: Callable[[str, Any], object], *names: str, unless: tuple[Any, ...] = ()
) -> None:
    """Put in each field what ``check`` makes of it, ``unless`` it holds one of these values.

    Plain numbers and tuples compare, print and serialise alike, which NumPy's and lists do not.
    """
    for name in names:
        value = getattr(settings, name)
        if not isinstance(value, Hashable) or value not in unless:  # An array compares by element.
            object.__setattr__(settings, name, check(name, value))
