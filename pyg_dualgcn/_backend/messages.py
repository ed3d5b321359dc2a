"""Messages that name arguments as their reader writes them: in Python, or as flags."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

Speller: TypeAlias = Callable[[str, Any], str]  # From a name, and a value or `...` for none.


def in_python(name: str, value: Any) -> str:
    return f"{name}=" if value is ... else f"{name}={value!r}"


_speller: ContextVar[Speller] = ContextVar("speller", default=in_python)


@contextmanager
def spelled_by(speller: Speller) -> Iterator[None]:
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)


def argument(name: str, value: Any = ...) -> str:
    """``task='regression'``, or on the command line ``--task regression``."""
    return _speller.get()(name, value)


class Doubt(NamedTuple):
    """Data that can be read in two ways. Each remedy maps a reading to the arguments for it."""

    problem: str
    remedies: dict[str, dict[str, Any]]

    def __str__(self) -> str:
        lines = [self.problem]
        for reading, arguments in self.remedies.items():
            lines.append(f"  {reading}: {' '.join(argument(*each) for each in arguments.items())}")
        return "\n".join(lines)


class DoubtfulDataError(ValueError):
    """Lists every doubt at once, so that one round of answers settles them."""

    def __init__(self, doubts: Sequence[Doubt]) -> None:
        super().__init__(list(doubts))
        self.doubts, self._text = list(doubts), "\n".join(map(str, doubts))

    def __str__(self) -> str:
        return self._text
