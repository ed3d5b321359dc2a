"""What the package tells its user: arguments as they write them, doubts, and decisions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

from pyg_dualgcn._backend.warn import warn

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
        separator = ", " if _speller.get() is in_python else " "
        for reading, arguments in self.remedies.items():
            spelt = separator.join(argument(*each) for each in arguments.items())
            lines.append(f"  {reading}: {spelt}" if spelt else f"  {reading}")
        return "\n".join(lines)


class DoubtfulDataError(ValueError):
    """Lists every doubt at once, so that one round of answers settles them."""

    def __init__(self, doubts: Sequence[Doubt]) -> None:
        super().__init__(list(doubts))
        self.doubts, self._text = list(doubts), "\n".join(map(str, doubts))

    def __str__(self) -> str:
        return self._text


class Findings(NamedTuple):
    doubts: list[Doubt]
    decisions: list[str]
    warnings: list[str]


_findings: ContextVar[Findings | None] = ContextVar("findings", default=None)


@contextmanager
def gathered() -> Iterator[Findings]:
    """Stops at its end if there was any doubt, and otherwise gives each warning once. A block
    within another adds to the outer one."""
    if (outer := _findings.get()) is not None:
        yield outer
        return
    token = _findings.set(findings := Findings([], [], []))
    try:
        yield findings
    except ValueError as error:
        if not findings.doubts:
            raise
        # The error may come of a reading that was only assumed, so the doubts go first.
        raise DoubtfulDataError(findings.doubts + getattr(error, "doubts", [])) from error
    finally:
        _findings.reset(token)
    if findings.doubts:
        raise DoubtfulDataError(findings.doubts)
    for warning in dict.fromkeys(findings.warnings):
        warn(warning)


def doubt(problem: str, remedies: dict[str, dict[str, Any]]) -> None:
    """Stops. Within :func:`gathered` it returns, and the caller goes on with its likeliest reading
    so that further doubts are found."""
    with gathered() as findings:
        if (found := Doubt(problem, remedies)) not in findings.doubts:
            findings.doubts.append(found)


def decided(decision: str) -> None:
    """Enters in ``data.summary`` what the values proved, and so was done unasked."""
    with gathered() as findings:
        if decision not in findings.decisions:
            findings.decisions.append(decision)


def noted(warning: str) -> None:
    """Warns, unless a doubt stops the reading."""
    with gathered() as findings:
        findings.warnings.append(warning)
