import pytest

from pyg_dualgcn._backend.messages import (
    DoubtfulDataError,
    argument,
    decided,
    doubt,
    gathered,
    spelled_by,
)
from pyg_dualgcn.cli.commands import train


@pytest.mark.parametrize(
    ("name", "value", "flags"),
    [
        ("task", "regression", "--task regression"),
        ("id_column", ..., "--id-column"),
        ("directed", True, "--directed"),
        ("overwrite", True, "--overwrite"),
        ("day_first", False, "--day-first False"),
        ("ignore_columns", ["a", "b c"], "--ignore-columns a --ignore-columns 'b c'"),
        ("links", {"orders.buyer": None}, "--link orders.buyer=None"),
        ("time_columns", {"orders": "placed"}, "--time-column orders.placed"),
        ("no_such_flag", 3, "no_such_flag=3"),
    ],
)
def test_arguments_are_spelt_as_flags(name, value, flags):
    with spelled_by(train.spell):
        assert argument(name, value) == flags
    assert argument(name, value).startswith(f"{name}=")


def test_a_stop_lists_every_doubt_once():
    with pytest.raises(DoubtfulDataError) as stop, gathered() as findings:
        doubt("First.", {"If so": {"a": 1, "b": "x"}})
        with gathered():
            doubt("Second.", {"Correct it": {}})
            decided("Done.")
        doubt("Second.", {"Correct it": {}})
        raise ValueError("What follows from a guess")
    assert str(stop.value) == "First.\n  If so: a=1, b='x'\nSecond.\n  Correct it"
    assert findings.decisions == ["Done."]


def test_a_doubt_alone_stops_at_once():
    with pytest.raises(DoubtfulDataError, match="Alone"):
        doubt("Alone.", {})
