"""Finding keys and links: those named, then those declared, then by name and by value."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from pyg_dualgcn.io.linked import names
from pyg_dualgcn.io.linked.schema import Link, Schema, key_cells
from pyg_dualgcn.io.tables.dates import looks_like_date
from pyg_dualgcn.io.tables.numbers import is_missing, looks_numeric
from pyg_dualgcn.io.tables.table import Cells, Table, as_numpy, joined, matches

_MOST, _NEARLY_ALL = 0.5, 0.95
_FEW = 10  # So few different values can match by chance.


class Linker:
    """Completes a schema's keys and links. ``taken`` are columns that can be neither."""

    def __init__(self, schema: Schema, taken: set[tuple[str, str]], notes: list[str]) -> None:
        self.schema, self.taken, self.notes = schema, set(taken), notes
        self.ids: set[tuple[str, str]] = set()  # Columns that identify, so are no features.
        self.stated = set(schema.keys)  # The tables whose key is no guess.

    def run(self, given: Mapping[str, str | None]) -> None:
        schema = self.schema
        named = [(*schema.columns("links", column), to) for column, to in given.items()]
        declared, schema.links = schema.links, []
        for name, table in schema.tables.items():
            if name not in schema.keys and (found := self._likeliest_key(name, table, named)):
                schema.keys[name] = [found]
        for name, columns, to in named:
            if to is not None:
                schema.links.append(self._named_link(name, columns, to))
            self.taken |= {(name, column) for column in columns}
        for link in declared:
            to = schema.find(link.to)
            if to and link.table in schema.tables and self._is_free(link.table, link.columns):
                # SQLite takes a reference to a column that does not exist.
                is_real = link.key and None not in map(schema.tables[to].find, link.key)
                if key := link.key if is_real else schema.keys.get(to):
                    key = schema.columns("key", f"{to}.{'+'.join(key)}")[1]
                    schema.links.append(link._replace(to=to, key=key))
            elif not (to or link.key) and self._is_free(link.table, link.columns):
                schema.links += [link] if link.table in schema.tables else []
        self.taken |= {(link.table, column) for link in schema.links for column in link.columns}
        self._find_links()
        for link in schema.links:
            self.ids |= {(link.table, column) for column in link.columns}
            self.ids |= {(link.to, column) for column in link.key}
        self._settle_keys()

    def _is_free(self, name: str, columns: list[str]) -> bool:
        return self.taken.isdisjoint((name, column) for column in columns)

    def _likeliest_key(
        self, name: str, table: Table, named: list[tuple[str, list[str], str | None]]
    ) -> str | None:
        """A column that is named for its table or, failing that, a first one with no repeats."""
        linked = [columns for each, columns, _ in named if each == name]
        free = [each for each in table.columns if self._is_free(name, [each])]
        ids = [each for each in free if names.is_id(each) and [each] not in linked]
        for column in sorted(ids, key=lambda each: bool(names.subject(each))):
            if names.subject(column) and names.likeness(column, name) < 3:
                continue
            # In `references`, a `reference_id` that comes second and repeats is no key.
            if column == ids[0] or _distinct(key_cells(table, [column])) > 0.9 * len(table):
                return column
        own = [each for each in ids if names.likeness(each, name) == 1]
        for column in [*own, *free[:1]]:
            cells = key_cells(table, [column])
            if _distinct(cells) == len(table) and not _are_measured(cells):
                return column
        return None

    def _named_link(self, name: str, columns: list[str], to: str) -> Link:
        schema = self.schema
        if (table := schema.find(to)) is None and "." not in to:
            return Link(name, columns, to, [])
        key = schema.keys.get(table or "", [])
        if table is None:
            table, key = schema.columns("links", to)
        elif len(key) != len(columns) and None not in map(schema.tables[table].find, columns):
            key = schema.columns("links", f"{table}.{'+'.join(columns)}")[1]
        if len(key) != len(columns):
            raise ValueError(
                f"{name}.{'+'.join(columns)} does not fit the key of {table!r}, which is "
                f"{'+'.join(key) or 'not known'}. Name its columns, as in '{table}.first+second'"
            )
        return Link(name, columns, table, key)

    def _find_links(self) -> None:
        schema, tableless = self.schema, defaultdict(list)
        keys = {
            name: key_cells(schema.tables[name], key)
            for name, key in schema.keys.items()
            if len(key) == 1 and name in schema.tables
        }
        for name, table in schema.tables.items():
            has_roles = sum(map(names.is_role, table.columns)) > 1
            for column in (each for each in table.columns if self._is_free(name, [each])):
                is_role = has_roles and names.is_role(column)
                cells = _present(key_cells(table, [column]))
                if not len(cells) or _are_measured(cells):
                    continue
                if to := self._referred_table(name, column, cells, keys, is_role):
                    schema.links.append(Link(name, [column], to, schema.keys[to]))
                elif schema.keys.get(name) != [column] and _is_identifier(column, cells, is_role):
                    kind = "_".join(names.without_role(column) or names.subject(column)) or column
                    kind = f"{name}_party" if is_role else kind
                    tableless[column if schema.find(kind) else kind].append((name, column, cells))
        for kind, found in tableless.items():
            self.ids |= {(name, column) for name, column, _ in found}
            cells = joined(cells for *_, cells in found)
            if 1 < len(cells.unique()) < len(cells) and not schema.find(kind):
                schema.links += [Link(name, [column], kind, []) for name, column, _ in found]

    def _referred_table(
        self, name: str, column: str, cells: Cells, keys: dict[str, Cells], is_role: bool
    ) -> str | None:
        is_key = self.schema.keys.get(name) == [column]
        fits, doubts, holders = [], list[str](), []
        for to, ids in keys.items():
            if is_key and self._claim(column, to) <= self._claim(column, name):
                continue
            likeness, (key,) = self._likeness(name, column, to), self.schema.keys[to]
            is_id = names.is_id(column) or (column == key and names.likeness(column, to) == 3)
            is_hinted = likeness or (to != name and names.may_be_person(column, to))
            is_text = not looks_numeric(cells[0].as_py()) and pc.is_in(ids, cells[:_FEW]).true_count
            if not (is_hinted or (not is_key and (is_id or is_role or is_text))):
                continue
            share = pc.is_in(cells, ids).true_count / len(cells)
            if likeness > 1 and is_id:
                is_link = share >= (_MOST if likeness < 3 else _MOST / 2)
                doubts.insert(0, f"is named for {to!r}, which has only {share:.0%} of its ids")
            elif share < _NEARLY_ALL or not (
                is_hinted or (is_role and (is_id or is_text)) or _distinct(cells) >= _FEW
            ):
                continue
            elif not (is_link := _are_distinctive(ids)):
                # Any small numbers are among the keys 1, 2, 3, so those need a name as well.
                is_spanned = _span(cells, ids)
                is_link = is_spanned and bool(is_hinted or is_role)
                if to != name and (is_role or is_spanned or (is_hinted and is_id)):
                    holders.append(to)
                    doubts.append(f"has ids that are all keys of {to!r}, which may be chance")
            if is_link:
                fits.append(((likeness, self._claim(column, to), share), to))
        # A sender's id is the key of something, and only one table has these.
        if is_role and not fits and len(holders) == 1 and _distinct(cells) > 3 * _FEW:
            return holders[0]
        fits.sort(reverse=True)
        if len(fits) > 1 and fits[0][0] == fits[1][0] and not _are_distinctive(keys[fits[0][1]]):
            fits, doubts = [], [f"may refer to {fits[0][1]!r} or to {fits[1][1]!r}"]
        if doubts and not fits:
            self.notes.append(
                f"{name}.{column} {doubts[0]}. It was linked to no table. To link it, pass "
                f"links={{'{name}.{column}': TABLE}}"
            )
        return fits[0][1] if fits else None

    def _likeness(self, name: str, column: str, to: str) -> int:
        (key,) = self.schema.keys[to]
        if to == name and names.is_upwards(column):
            return 2
        if to == name and not names.is_id(column):
            return 0
        mine, theirs = "".join(names.words(column)), "".join(names.words(key))
        by_key = 3 if mine == theirs else 2 * (names.is_id(key) and mine.endswith(theirs))
        by_table = names.likeness(column, to)
        # `device_events` has a `device_id` of its own, so its rows are no devices.
        if by_table == 1 and column != key and self.schema.tables[to].find(column) is not None:
            by_table = 0
        return max(by_table, by_key if names.subject(key) else 0)

    def _claim(self, column: str, to: str) -> tuple[int, int, int]:
        """Of tables with the same key, the one named for it owns it, or else the largest."""
        (key,) = self.schema.keys[to]
        if names.words(key) != names.words(column):
            return names.likeness(column, to), 0, 0
        order = list(self.schema.tables).index(to)
        return names.likeness(column, to), len(self.schema.tables[to]), -order

    def _settle_keys(self) -> None:
        for name, table in self.schema.tables.items():
            key = self.schema.keys.pop(name, [])
            # A first column of sentences or of amounts is unique too.
            if key and (
                name in self.stated
                or (name, key[0]) in self.ids
                or names.is_id(key[0])
                or (names.subject(key[0]) != names.words(key[0]) and names.likeness(key[0], name))
                or matches(key_cells(table, key), r"\S*\pL\S*").all()
            ):
                self.schema.keys[name] = key
                self.ids |= {(name, column) for column in key}


def _present(cells: Cells) -> Cells:
    return cells.filter(pc.invert(is_missing(cells)))


def _distinct(cells: Cells) -> int:
    return len(cells.filter(pc.not_equal(cells, "")).unique())


def _are_measured(cells: Cells) -> bool:
    has_fractions = bool(matches(cells[:1000], r"-?\d*[.,:]\d+").any())
    return has_fractions or looks_like_date(cells[0].as_py())


def _is_identifier(column: str, cells: Cells, is_role: bool) -> bool:
    """``has_id`` is a flag, and ``from`` and ``to`` may be hours or years."""
    if names.is_id(column):
        return not matches(cells, "(?i)[01]|true|false|yes|no").all()
    return is_role and _distinct(cells) > 3 * _FEW


def _are_distinctive(ids: Cells) -> bool:
    """Whether a number is unlikely to be one of them by chance."""
    if not matches(ids, r"\d{1,18}").all():
        return True
    return bool(pc.max(ids.cast("int64")).as_py() > 20 * len(ids))


def _span(cells: Cells, ids: Cells) -> bool:
    """Whether the values reach as far up the keys as a sample of them would."""
    used = as_numpy(pc.is_in(ids, cells))[np.argsort(as_numpy(ids.cast("int64")))]
    reach = (np.flatnonzero(used)[-1] + 1) / len(ids)
    return bool(reach > 0.98 or (reach > 0.5 and reach ** used.sum() > 0.01))
