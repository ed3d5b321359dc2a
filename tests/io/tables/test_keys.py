"""Ids that programs have respelt."""

import numpy as np
import pytest

from pyg_dualgcn.io.tables.keys import Keys, check_unrounded
from pyg_dualgcn.io.tables.table import Table, as_cells, joined


@pytest.mark.parametrize(
    ("keys", "cells", "expected"),
    [
        (["007", "010", "0"], ["7", "10.0", "'007", "000", "70", "7.5"], [0, 1, 0, 2, -1, -1]),
        (["7", "100000"], ["00007", "1e+05", "7.000000e+00", "7.5e+00"], [0, 1, 0, -1]),
        (["C7", "Zoë", "=a"], ["c7", "ZOË", "C07", "'=a"], [0, 1, -1, 2]),
        (["a|01", "shop:2"], ["A|1", "shop:2.0", "a|10"], [0, 1, -1]),
        (["007", "7", "8"], ["7", "007", "07", "08"], [1, 0, -1, -1]),
        (["aB", "Ab", "c"], ["Ab", "ab", "C"], [1, -1, -1]),
        (["", "1", ""], ["", "01"], [-1, 1]),
        ([], ["1"], [-1]),
    ],
)
def test_keys_match_where_that_is_unambiguous(keys, cells, expected):
    for given in (as_cells(cells), joined([as_cells(cells[:1]), as_cells(cells[1:])])):
        assert Keys(as_cells(keys)).find(given).tolist() == expected


@pytest.mark.parametrize("cell", ["1.23457E+11", "1.0000000000000002e+16", "9007199254740994.0"])
def test_rounded_ids_are_refused(cell):
    cells = ["1e+05", "12345678901234567890", "123456789012345.0", "12e34", cell]
    with pytest.raises(ValueError, match=r"line 4: .* was rounded"):
        check_unrounded(Table("ids", [as_cells(cells)], np.arange(5), ["id"]), 0)
