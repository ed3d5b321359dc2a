"""Links that nobody declared: suggested by a column's name, and confirmed by its values."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from pyg_dualgcn._backend.aliases import Array
from pyg_dualgcn._backend.messages import doubt
from pyg_dualgcn.io.linked import names
from pyg_dualgcn.io.linked.database import NO_LINK, Database, Link, items_of
from pyg_dualgcn.io.tables.dates import looks_like_date
from pyg_dualgcn.io.tables.keys import loosely
from pyg_dualgcn.io.tables.numbers import is_missing
from pyg_dualgcn.io.tables.table import Cells, as_numpy, joined, listed, matches

MOST, NEARLY_ALL = 0.5, 0.95
FEW = 10  # So few different values can match by chance.


class Values:
    """The different values of a column, and how often each occurs."""

    def __init__(self, table: str, column: str, cells: Cells, is_list: bool = False) -> None:
        self.table, self.column, self.cells, self.is_list = table, column, cells, is_list
        cells = items_of(cells)[1] if is_list else cells
        cells = cells.filter(pc.invert(is_missing(cells)))
        is_measured = matches(cells[:1000], r"-?\d*(\.\d*[1-9]\d*|:\d+)").any()
        self.may_be_ids = len(cells) and not (is_measured or looks_like_date(cells[0].as_py()))
        self.written, counts = (cells[:0] if is_measured else cells).value_counts().flatten()
        self.counts = as_numpy(counts)
        is_whole = matches(self.written, r"0|-?[1-9]\d{0,17}").all()
        self.texts = self.written if is_whole else loosely(self.written)
        numbers = (
            self.texts
            if is_whole
            else self.texts.filter(pc.match_substring_regex(self.texts, r"^-?\d{1,18}$"))
        )
        self.numbers = np.sort(as_numpy(numbers.cast("int64")))

    @cached_property
    def num_links(self) -> int:
        return int(self.counts[~as_numpy(pc.is_in(self.texts, NO_LINK))].sum())

    @cached_property
    def are_distinctive(self) -> bool:
        """Whether a value is unlikely to be one of them by chance, as it is among 1, 2, 3."""
        numbers = self.numbers[self.numbers > 0]
        is_sparse = len(numbers) > FEW and np.median(np.diff(numbers)) > FEW
        return bool(is_sparse or len(self.numbers) < len(self.counts))

    def spans(self, key: "Values") -> bool:
        """Whether they reach as far up the keys as a sample of those would."""
        count = self.numbers.searchsorted(key.numbers[-1], "right")
        top = self.numbers[count - 1] if count else -np.inf
        reach = key.numbers.searchsorted(top, "right") / len(key.counts)
        return bool(reach > 0.98 or (reach > 0.5 and reach**count > 0.01))


class Fit(NamedTuple):
    """A key that a column may refer to."""

    is_sure: bool
    rank: list[int]
    key: Values
    share: float  # Of the column's cells that are among its values.


class LinkSearch:
    """One sparse product compares all columns with all keys, so the cost is about linear."""

    def __init__(self, database: Database, columns: list[Values], keys: list[Values]) -> None:
        self.database, self.keys, self.key_set = database, keys, set(keys)
        self.rows = {each: row for row, each in enumerate(columns)}
        self.order = {name: -at for at, name in enumerate(database.tables)}
        self.stems = set(map(names.table_stem, database.tables))
        self.prefixes = Counter(names.split_prefix(name)[0] for name in database.tables)
        self.has_people = any(map(names.are_people, database.tables))
        self.named: defaultdict[str, set[int]] = defaultdict(set)  # Keys, by a column's stem.
        self.hinted: defaultdict[str, list[int]] = defaultdict(list)  # By a syllable or table.
        self.are_distinctive = np.array([key.are_distinctive for key in keys], bool)
        self.medians = np.array([np.median(key.numbers) if len(key.numbers) else 0 for key in keys])
        for at, key in enumerate(keys):
            for each in {key.table, *names.syllables(key.table), *names.syllables(key.column)}:
                self.hinted[each].append(at)
            stems = map(names.table_stem, (key.table, names.split_prefix(key.table)[1]))
            for stem in {*stems, names.column_stem(key.column)} - {""}:
                self.named[stem].add(at)
        referring = (names.column_stem(each.column) for each in set(columns) - self.key_set)
        self.claimed = {keys[at] for stem in referring for at in self.named[stem]}
        known = joined(key.texts for key in keys).unique()
        self.hits = (_counts(columns, known) @ _counts(keys, known).sign().T).tocsr()

    def links_of(self, values: Values, is_role: bool) -> list[Link]:
        hits = self.hits[[self.rows[values]]].toarray()[0]
        named = self.named[names.column_stem(values.column)]
        for candidates in (named, named | self._candidates(values, hits, is_role)):
            found = (self._fit(values, self.keys[k], hits[k], is_role) for k in sorted(candidates))
            fits = sorted(filter(None, found), key=lambda fit: fit[:2], reverse=True)
            if fits and fits[0].is_sure and fits[0].share >= NEARLY_ALL:
                break
        links = [
            Link(values.table, [values.column], key.table, [key.column], is_list=values.is_list)
            for key in (fit.key for fit in fits if fit.share)
        ]
        least = NEARLY_ALL if len(values.numbers) else MOST
        if len(links) > 1 and least <= sum(fit.share for fit in fits) < 1 + 1e-9:
            return [link._replace(is_shared=True) for link in links]  # Each has some of the keys.
        if is_sure := bool(fits and fits[0].is_sure):
            fits = [fit for fit in fits if fit[:2] == fits[0][:2]]
        # A sender's id is the key of something, and only one table has these.
        is_sure |= is_role and len(values.counts) > 3 * FEW
        if len(fits) > 1 or (fits and not is_sure):
            self._ask(values, fits[:3])
        return links[:1]

    def _candidates(self, values: Values, hits: Array, is_role: bool) -> set[int]:
        """Small numbers are among every table's keys, and most of those need no closer look."""
        column, name = values.column, values.table
        is_wanted = self.are_distinctive | is_role | names.is_person(column)
        if names.is_id(column) and names.subject(column) and len(values.numbers):
            is_wanted |= self.medians <= values.numbers[-1]
        for each in [name, *names.syllables(column)]:
            is_wanted[self.hinted[each]] = True
        return set(np.flatnonzero(is_wanted & (hits > 0)).tolist())

    def _fit(self, values: Values, key: Values, hits: int, is_role: bool) -> Fit | None:
        column, is_own = values.column, key.table == values.table
        is_key, is_main = (self.database.keys.get(v.table) == [v.column] for v in (values, key))
        is_alike = names.key_words(column) == names.key_words(key.column)
        is_row_number = is_key and not (key.are_distinctive or names.subject(column))
        if is_row_number or not (is_main or is_alike):
            return None
        if (is_key or (is_alike and values in self.key_set)) and not self._owns(key, values):
            return None
        if is_own and 2 * as_numpy(pc.equal(values.cells, key.cells)).sum() > values.counts.sum():
            return None  # It is a copy of the key.
        total = values.num_links if key.num_links == len(key.counts) else values.counts.sum()
        strength, share = self._strength(values, key), min(1, hits / total) if total else 1
        by_name = names.likeness(column, key.table)
        is_id = names.is_id(column) or (is_alike and by_name == 3)
        is_hinted = strength > 0 or (is_role and not is_own)
        is_whole, is_spanned = share >= NEARLY_ALL, key.are_distinctive or values.spans(key)
        if not is_main and is_id and not by_name:  # It may have no repeats by chance.
            is_sure, is_possible = is_whole and strength > 1, False
        elif strength > 1 and (is_id or key.are_distinctive):
            is_sure = share >= (MOST / 2 if is_id and strength == 3 else MOST)
            is_possible = is_id and (share > 0 or (by_name if is_key else strength) == 3)
        elif key.are_distinctive:
            is_varied = len(values.counts) >= FEW and (is_id or not len(values.numbers))
            # Words may be the keys of another table by chance, but codes with digits may not.
            is_telling = is_whole or matches(values.texts, r".*\d.*").all()
            is_sure = share >= MOST and (is_hinted or (is_varied and bool(is_telling)))
            is_possible = is_varied and is_id and not (is_key or len(values.numbers))
        else:  # Any small numbers are among the keys 1, 2, 3, so those need a name and a spread.
            is_open = len(values.counts) >= FEW or key not in self.claimed
            is_open &= is_id and not is_own and bool(names.subject(column))
            is_sure = is_whole and is_spanned and is_hinted
            is_likely = (is_hinted and (is_id or is_role)) or (is_open and is_spanned)
            is_possible = is_whole and is_likely and not is_key
        is_near = strength > 1 and names.key_words(key.table)[0] == names.key_words(values.table)[0]
        rank = [strength, by_name, is_alike, is_near, is_whole]
        # Tables with the same key are about the same things, so either will do.
        rank += self._size(key) if is_alike or key.are_distinctive else [is_spanned]
        return Fit(bool(is_sure), rank, key, share) if is_sure or is_possible else None

    def _strength(self, values: Values, key: Values) -> int:
        """How clearly the column's name points at the key: 3 names it, and 1 is a hint."""
        name, column, to = values.table, values.column, key.table
        by_table, is_person = names.likeness(column, to), names.is_person(column)
        has_its_own = column != key.column and column in self.database.tables[to].columns
        # `shop_customer` holds customers, but `order_items` may only refer to items.
        prefix, rest = names.split_prefix(to)
        if by_table < 2 and (prefix not in self.stems or prefix == names.table_stem(name)):
            by_rest = names.likeness(column, rest)
            if (by_rest == 3 and not has_its_own) or (by_rest == 2 and self.prefixes[prefix] > 1):
                by_table = 2
        if to == name:
            is_upwards = names.is_upwards(column) and not (is_person and self.has_people)
            if not names.is_id(column) or (by_table == 3 and values.counts.max() == 1):
                return 0
            if by_table == 2 or (is_person and names.are_people(name)):
                return 2
            has_top = values.num_links < len(values.cells)  # Of a hierarchy. It refers to nothing.
            return (1 + has_top) * (by_table == 3 or is_upwards)
        # `device_events` has a `device_id` of its own, so its rows are no devices.
        if by_table != 2 and has_its_own:
            by_table //= 3
        by_role = (is_person and names.are_people(to)) * (1 + ("by" in names.key_words(column)))
        return max(by_table, by_role, names.key_likeness(column, key.column))

    def _owns(self, key: Values, other: Values) -> bool:
        """Of tables with the same keys, the one named for them owns them, or else the largest."""
        theirs = max(names.likeness(each.column, other.table) for each in (key, other))
        mine = names.likeness(other.column, key.table)
        return (mine, self._size(key)) > (theirs, self._size(other))

    def _size(self, key: Values) -> list[int]:
        return [len(key.cells), len(self.database.tables[key.table].columns), self.order[key.table]]

    def _ask(self, values: Values, fits: list[Fit]) -> None:
        place, kind = f"{values.table}.{values.column}", names.kind(values.table, values.column)
        shares = (
            f"{share:.0%} are keys of {key.table!r} ({listed(key.written[:2].to_pylist())}, …)"
            for *_, key, share in fits
        )
        readings: dict[str, str | None] = {
            f"If it refers to {key.table!r}": f"{key.table}.{key.column}"
            for *_, key, share in fits
            if share
        }
        readings["If its table is not here"] = f"other_{kind}" if self.database.find(kind) else kind
        readings["If it is an ordinary column"] = None
        doubt(
            f"The values of {place} ({listed(values.written[:2].to_pylist())}, …) do not prove "
            f"what it refers to: {', and '.join(shares)}.",
            {reading: {"links": {place: to}} for reading, to in readings.items()},
        )


def _counts(columns: list[Values], known: Cells) -> sparse.csr_array:
    """How often each column has each of the ``known`` values."""
    codes = pc.index_in(joined(each.texts for each in columns), known).fill_null(-1).to_numpy()
    rows = np.repeat(np.arange(len(columns)), [len(each.counts) for each in columns])
    counts = np.concatenate([np.empty(0, int), *(each.counts for each in columns)])
    entries = counts[codes >= 0], (rows[codes >= 0], codes[codes >= 0])
    return sparse.csr_array(entries, (len(columns), len(known)))
