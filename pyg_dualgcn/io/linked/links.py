"""Finding keys and links: those named, then those declared, then by name and by value."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc

from pyg_dualgcn._backend.messages import argument, doubt
from pyg_dualgcn.io.linked import names
from pyg_dualgcn.io.linked.database import Database, Link, key_cells
from pyg_dualgcn.io.linked.search import FEW, MOST, NEARLY_ALL, LinkSearch, Values
from pyg_dualgcn.io.tables.keys import Keys, check_unrounded
from pyg_dualgcn.io.tables.table import joined, listed, matches, sorted_texts

_CODE = r"\S*(\pL\S*[\d@]|\d\S*\pL)\S*"  # Such as N123 or ann@x.org, unlike a name.


class Linker:
    """Completes a database's keys and links. ``taken`` are columns that can be neither."""

    def __init__(self, database: Database, taken: set[tuple[str, str]]) -> None:
        self.database, self.taken = database, set(taken)
        self.ids: set[tuple[str, str]] = set()  # Columns that identify, so are no features.
        self.stated = set(database.keys)  # The tables whose key is no guess.
        self.values: dict[tuple[str, str], Values] = {}
        self.holders = defaultdict(list)  # The tables that have a column of each name.
        for name, table in database.tables.items():
            for position, column in enumerate(table.columns):
                self.values[name, column] = Values(name, column, table.values[position])
                self.holders[column.casefold()].append(name)
                if names.is_id(column) and (name, column) not in taken:
                    check_unrounded(table, position)

    def run(self, given: Mapping[str, str | None]) -> None:
        database = self.database
        named = [(*database.columns("links", column), to) for column, to in given.items()]
        declared, database.links = database.links, []
        for name in database.tables:
            linked = [columns for each, columns, _ in named if each == name]
            if name not in database.keys and (found := self._likeliest_key(name, linked)):
                database.keys[name] = found
        self._check_parts()
        for name, columns, to in named:
            database.links += [] if to is None else [self._named_link(name, columns, to)]
            self.taken |= {(name, column) for column in columns}
        self._add([each for link in declared if (each := self._declared_link(link))])
        self._add_composite_links()
        self._add([link for values in self._free() for link in self._links_by_type(values)])
        self._find_links()
        for link in database.links:
            self.ids |= {(link.table, column) for column in link.columns}
            self.ids |= {(link.to, column) for column in link.key}
        self._settle_keys()

    def _add(self, links: list[Link]) -> None:
        self.database.links += links
        self.taken |= {(link.table, column) for link in links for column in link.columns}

    def _free(self) -> list[Values]:
        return [v for place, v in self.values.items() if v.may_be_ids and place not in self.taken]

    def _share(self, link: Link) -> float:
        cells = link.references(self.database.tables[link.table])[1]
        is_found = Keys(key_cells(self.database.tables[link.to], link.key)).find(cells) >= 0
        return float(is_found.mean()) if len(cells) else 1.0

    def _likeliest_key(self, name: str, linked: list[list[str]]) -> list[str]:
        """A column that is named for its table or, failing that, a first one with no repeats."""
        table = self.database.tables[name]
        free = [each for each in table.columns if (name, each) not in self.taken]
        ids = [each for each in free if names.is_id(each) and [each] not in linked]
        mine = [each for each in free if names.may_be_id(each) and names.likeness(each, name) == 3]
        for column in [*(each for each in ids if not names.subject(each)), *mine]:
            is_varied = len(self.values[name, column].counts) > 0.9 * len(table)
            # Numbers may start again in each shop or year, which other tables then give too.
            for scope in filter(names.may_be_scope, () if is_varied else table.columns):
                key = [each for each in table.columns if each in (scope, column)]
                holders = set.intersection(*({*self.holders[each.casefold()]} for each in key))
                if len(holders) > 1 and len(key_cells(table, key).unique()) == len(table):
                    return key
            # In `references`, a `reference_id` that comes second and repeats is no key.
            if column in ids and (is_varied or column == ids[0]):
                return [column]
        own = [each for each in ids if names.likeness(each, name) == 1]
        for values in (self.values[name, each] for each in [*own, *free[:1], *mine]):
            if len(values.counts) == len(table) and values.may_be_ids:
                return [values.column]
        return []

    def _check_parts(self) -> None:
        """Tables such as ``orders_2023`` and ``orders_2024`` are one, unless their keys repeat."""
        tables, groups = self.database.tables, defaultdict(list)
        for name in sorted(tables, key=lambda name: -len(tables[name].columns)):
            groups[names.without_part(name, self.database.keys.get(name, [])) or "rows"].append(
                name
            )
        for whole, group in groups.items():
            columns, key = set(tables[group[0]].columns), self.database.keys.get(group[0], [])
            parts = [name for name in group if len(columns ^ set(tables[name].columns)) < 2]
            keyed = [name for name in parts if key and set(key) <= set(tables[name].columns)]
            cells = joined(key_cells(tables[name], key) for name in keyed if len(parts) > 1)
            if len(parts) > 1 and len(cells.unique()) >= NEARLY_ALL * len(cells):
                doubt(
                    f"{listed(parts)} have the same columns, and look like parts of one table.",
                    {
                        f"If they are, join them: move their files into a subfolder {whole!r}, or "
                        f"list them in a dict, as in {{{whole!r}: [first, second]}}": {},
                        "If not, give them unlike names or keep one": {"ignore_columns": parts[1:]},
                    },
                )

    def _named_link(self, name: str, columns: list[str], to: str) -> Link:
        database, place = self.database, f"{name}.{'+'.join(columns)}"
        if (table := database.find(to)) is None and "." not in to:
            return Link(name, columns, to, [])
        key = database.keys.get(table or "", [])
        if table is None:
            table, key = database.columns("links", to)
        elif len(key) != len(columns) and None not in map(database.tables[table].find, columns):
            key = database.columns("links", f"{table}.{'+'.join(columns)}")[1]
        if len(key) != len(columns):
            raise ValueError(
                f"{place} does not fit the key of {table!r}, which is "
                f"{'+'.join(key) or 'not known'}. Name its columns, as in '{table}.first+second'"
            )
        link = Link(name, columns, table, key)
        link = max(link, link._replace(is_list=len(key) == 1), key=self._share)
        if not self._share(link):
            raise ValueError(
                f"No value of {place} is among those of {table}.{'+'.join(key)}. Name the column "
                f"that has them, as in {argument('links', {place: f'{table}.COLUMN'})}"
            )
        return link

    def _declared_link(self, link: Link) -> Link | None:
        database, to = self.database, self.database.find(link.to)
        if link.table not in database.tables or self.taken & {
            (link.table, c) for c in link.columns
        }:
            return None
        if to is None:
            return None if link.key else link
        # SQLite takes a reference to a column that does not exist.
        is_real = link.key and None not in map(database.tables[to].find, link.key)
        key = link.key if is_real else database.keys.get(to)
        key = key and database.columns("key", f"{to}.{'+'.join(key)}")[1]
        return link._replace(to=to, key=key) if key else None

    def _add_composite_links(self) -> None:
        """From the tables that have all the columns of a key, one of which names its table."""
        tables = self.database.tables
        for to, key in self.database.keys.items():
            own = [each for each in key if len(key) > 1 and names.likeness(each, to) == 3]
            for name in self.holders[own[0].casefold()] if own and to in tables else ():
                table = tables[name]
                columns = [table.columns[at] for at in map(table.find, key) if at is not None]
                if name != to and len(columns) == len(key):
                    link, place = Link(name, columns, to, key), (name, columns[key.index(own[0])])
                    if place not in self.taken and self._share(link) >= MOST:
                        self.database.links.append(link)
                        self.taken |= {place, (to, own[0])}

    def _links_by_type(self, values: Values) -> list[Link]:
        """As from ``item_id``, if ``item_type`` says which table each row refers to."""
        database, name, column = self.database, values.table, values.column
        table, place = database.tables[name], f"{name}.{column}"
        other = next((each for each in table.columns if names.is_type_of(each, column)), None)
        if other is None or database.keys.get(name) == [column]:
            return []
        texts, links = sorted_texts(self.values[name, other].written[:100].to_pylist()), []
        for to in database.tables:
            kinds, key = [t for t in texts if names.is_class_of(t, to)], database.keys.get(to, [])
            if kinds and len(key) == 1:
                links.append(Link(name, [column], to, key, [other, *kinds]))
        # The type may only describe the row of a known table, or a thing that always keeps it.
        known = {to for to in database.tables if names.likeness(column, to) > 1}
        if known and known.isdisjoint(link.to for link in links):
            return []
        if len(links) >= min(2, len(texts)) and min(map(self._share, links), default=0) >= MOST:
            return links
        pairs = Values(name, column, key_cells(table, [column, other]))
        if len(pairs.counts) <= len(values.counts):
            return []
        kind = links[0].to if links else names.kind(name, column)
        own = f"{name}_{names.kind(name, column)}"
        both = {f"{name}.{other}+{column}": own}
        doubt(
            f"The same {place} occurs with several values of {other!r}.",
            {
                "If it is the id of one kind of thing": {"links": {place: kind}},
                "If it is the id of several, whose tables are not here": {"links": both},
                f"If they are here, write their names in {other!r}": {},
            },
        )
        return [Link(name, [column], own, [])]

    def _find_links(self) -> None:
        database, tableless, second = self.database, defaultdict(list), []
        keys = [each for each in self.values.values() if self._is_key(each)]
        columns = [_as_list(each, keys) or each for each in self._free()]
        search = LinkSearch(database, columns, keys)
        roles = Counter(name for name, column in self.values if names.is_role(column))
        for values in columns:
            name, column = values.table, values.column
            is_role = roles[name] > 1 and names.is_role(column)
            if found := search.links_of(values, is_role):
                database.links += [link for link in found if link.key == database.keys.get(link.to)]
                second += [link for link in found if link.key != database.keys.get(link.to)]
            elif database.keys.get(name) != [column] and _is_identifier(values, is_role):
                kind = names.kind(name, column)
                tableless[column if database.find(kind) else kind].append(values)
        # An order that gives its customer's id and email too has one link.
        pairs = {(link.table, link.to) for link in database.links}
        for link in second:
            if (link.table, link.to) not in pairs or names.is_id(link.columns[0]):
                database.links.append(link)
        for kind, alike in tableless.items():
            self.ids |= {(each.table, each.column) for each in alike}
            count = len(joined(each.texts for each in alike).unique())
            if 1 < count < sum(each.counts.sum() for each in alike) and not database.find(kind):
                database.links += [Link(each.table, [each.column], kind, []) for each in alike]

    def _is_key(self, values: Values) -> bool:
        """Its table's, or a second one that another table has too, such as ``email``."""
        name, column, count = values.table, values.column, len(values.counts)
        if self.database.keys.get(name) == [column]:
            return count > 0 and (name in self.stated or (name, column) not in self.taken)
        is_shared = len(self.holders[column.casefold()]) > 1 and (name, column) not in self.taken
        if not (is_shared and values.may_be_ids and values.counts.max() == 1):
            return False
        is_own = names.may_be_id(column) and names.likeness(column, name) == 3
        is_code = names.is_id(column) or matches(values.texts, _CODE).all()
        return is_own or bool(is_code and count >= FEW and names.subject(column))

    def _settle_keys(self) -> None:
        for name, table in self.database.tables.items():
            key = self.database.keys.pop(name, [])
            is_used = name in self.stated or all((name, column) in self.ids for column in key)
            # A first column of sentences or of amounts is unique too.
            looks_like_key = len(key) == 1 and (
                names.is_id(key[0])
                or (names.may_be_id(key[0]) and names.likeness(key[0], name))
                or matches(key_cells(table, key), r"\S*\pL\S*").all()
            )
            if key and (is_used or looks_like_key):
                self.database.keys[name] = key
                self.ids |= {(name, column) for column in key}


def _as_list(values: Values, keys: list[Values]) -> Values | None:
    """If its cells are lists, and no sentences, vectors or keys such as ``Lee, Ann``."""
    lists = values.texts.take(np.flatnonzero(matches(values.texts[:1000], r"[\[{].*|.*[,;|].*")))
    if not len(lists) or matches(lists, r".*(\d\.\d|(\w+ ){4}).*").any():
        return None
    are_keys = pc.any(pc.is_in(joined(key.texts for key in keys), lists)).as_py()
    return None if are_keys else Values(values.table, values.column, values.cells, is_list=True)


def _is_identifier(values: Values, is_role: bool) -> bool:
    """``has_id`` is a flag, and ``from`` and ``to`` may be hours or years."""
    if names.is_id(values.column):
        return not (values.is_list or matches(values.texts, "[01]|true|false|yes|no").all())
    return is_role and len(values.counts) > 3 * FEW
