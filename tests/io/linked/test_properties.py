"""What must hold for any schema. Each seed makes another: its tables, clocks and ways to leak."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from pyg_dualgcn import Recipe, fit, predict, read_tables
from pyg_dualgcn._backend.messages import DoubtfulDataError
from tests.io.linked.samples import followed

SIZE, START, DAY = 400, pd.Timestamp("2023-01-01"), pd.Timedelta(days=1)
QUICK = Recipe.named("tuned", epochs=5)
CLOCKS = [
    lambda dates: dates,
    lambda dates: dates.dt.strftime("%d.%m.%Y %H:%M"),
    lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds(),
    lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds() * 1000,
    lambda dates: dates.dt.strftime("%Y%m%d%H").astype(float),
]


class Database:
    """People with events, and a coin flip for each person that is asked at noon of some day."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.ids, self.y = 1 + np.arange(SIZE), random.random(SIZE) < 0.5
        self.asked = pd.Series(START + (random.integers(200, 400, SIZE) + 0.5) * DAY)
        self.tables = {
            "people": pd.DataFrame(
                {"id": self.ids, "height": random.normal(170, 9, SIZE).round(1)}
            ),
            "asked": pd.DataFrame({"person_id": self.ids, "at": self.asked, "y": self.y}),
        }
        self.times = {"asked": "at"}
        for name in ["visits", "calls"][: 1 + seed % 2]:
            self.add_events(name, [], [])
        if seed % 3:
            visits = random.choice(self.tables["visits"]["id"], 4 * SIZE)
            self.tables["items"] = pd.DataFrame(
                {"visit_id": visits, "price": random.random(4 * SIZE)}
            )

    def add_events(self, name, people, dates):
        """These, among earlier ones at random."""
        others = self.random.integers(SIZE, size=3 * SIZE)
        earlier = START + self.random.integers(200, size=3 * SIZE) * DAY
        events = {"person_id": 1 + np.append(others, people).astype(int), "at": [*earlier, *dates]}
        size = len(events["at"])
        self.tables[name] = pd.DataFrame({"id": 1 + np.arange(size), **events})
        self.tables[name]["size"] = self.random.random(size).round(3)
        self.times[name] = "at"

    def telling(self, share=0.8):
        return np.flatnonzero(self.y & (self.random.random(SIZE) < share))

    def written(self):
        """With a clock of its own for each table."""
        tables = dict(self.tables)
        for name in (name for name in tables if "at" in tables[name]):
            write = CLOCKS[self.random.integers(len(CLOCKS))]
            tables[name] = tables[name].assign(at=write(pd.to_datetime(tables[name]["at"])))
        return tables


def later_events(base):
    people = base.telling()
    base.add_events("claims", people, base.asked[people] + base.random.integers(30) * DAY)


def events_of_the_same_day(base):
    people = base.telling()
    base.add_events("claims", people, base.asked[people].dt.floor("D"))


def events_with_no_time(base):
    people = base.telling()
    base.add_events("claims", people, [pd.NaT] * len(people))


def a_time_that_is_not_named(base):
    later_events(base)
    del base.times[base.random.choice(["claims", "asked"])]


def parts_of_later_events(base):
    later_events(base)
    base.tables["forms"] = pd.DataFrame(
        {"claim_id": base.tables["claims"]["id"][3 * SIZE :], "pages": 2}
    )


def an_undated_sequel(base):
    base.tables["surveys"] = pd.DataFrame({"person_id": 1 + base.telling(), "stars": 3})


def a_date_that_is_filled_in_later(base):
    dates = (base.asked + 9 * DAY).where(np.isin(base.ids, 1 + base.telling(0.7)))
    write = CLOCKS[base.random.integers(len(CLOCKS))]
    why = pd.Series("moved", dates.index).where(dates.notna())
    base.tables["people"] = base.tables["people"].assign(left=write(dates), why=why)


def a_status_of_today(base):
    base.tables["people"]["state"] = np.where(np.isin(base.ids, 1 + base.telling(0.95)), "a", "b")


def the_same_person_again(base):
    asked = base.tables["asked"]
    dates = [asked.assign(at=START + (200 + 30 * month) * DAY) for month in range(8)]
    base.tables["asked"] = pd.concat(dates, ignore_index=True)


def the_same_person_with_no_time(base):
    the_same_person_again(base)
    base.tables = {
        "people": base.tables["people"],
        "asked": base.tables["asked"].drop(columns="at"),
    }
    base.times = {}


LEAKS = [
    later_events,
    events_of_the_same_day,
    events_with_no_time,
    a_time_that_is_not_named,
    parts_of_later_events,
    an_undated_sequel,
    a_date_that_is_filled_in_later,
    a_status_of_today,
    the_same_person_again,
    the_same_person_with_no_time,
]


@pytest.fixture(autouse=True)
def _quiet():
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def honest_graph(tables, times):
    """After at most one round of true answers."""
    options = {"label_column": "asked.y", "time_columns": times}
    try:
        return read_tables(tables, **options)
    except DoubtfulDataError as error:
        if "its refunds" in str(error):
            return read_tables(tables, ignore_columns="surveys", **options)
        return read_tables(tables, **followed(error, options))


def auc_on_test(data):
    result = fit(data, QUICK)
    y, scores = data["asked"].y[result.test_mask], result.probabilities[result.test_mask, 1]
    return roc_auc_score(y, scores)


@pytest.mark.parametrize(("seed", "leak"), enumerate(LEAKS))
def test_a_label_that_only_the_future_tells_scores_at_chance(seed, leak):
    leak(base := Database(seed))
    assert auc_on_test(honest_graph(base.written(), base.times)) < 0.7  # Three standard errors.


def with_a_telling_past(seed):
    people = (base := Database(seed)).telling(0.9)
    base.add_events("claims", people, base.asked[people].dt.floor("D") - DAY)
    return base


@pytest.mark.parametrize("seed", range(3))
def test_order_names_and_units_change_no_prediction(seed):
    pytest.importorskip("lightgbm")  # A network stands in for it, whose dropout goes by position.
    base = with_a_telling_past(seed)
    data = honest_graph(base.written(), base.times)
    result = fit(data, QUICK)
    assert roc_auc_score(base.y[result.test_mask], result.probabilities[result.test_mask, 1]) > 0.85

    shuffled = {
        name: each.sample(frac=1, random_state=seed) for name, each in base.written().items()
    }
    order = shuffled["asked"].index.to_numpy().copy()
    expected = result.probabilities[order]
    torch.testing.assert_close(
        predict(result, read_tables(shuffled, like=result)), expected, atol=1e-4, rtol=0
    )

    names = {"claims": "alerts", "calls": "x_rays"}
    renamed = {names.get(name, name): shuffled[name] for name in reversed(shuffled)}
    again = fit(honest_graph(renamed, {names.get(name, name): "at" for name in base.times}), QUICK)
    assert again.test_mask.equal(result.test_mask[order])
    torch.testing.assert_close(again.probabilities, expected, atol=1e-2, rtol=0)  # A solver's.
