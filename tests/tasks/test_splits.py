import itertools

import pytest
import torch

from pyg_dualgcn.tasks.splits import repeated_entity, split_by_time


def panel(entities, dates):
    return torch.arange(entities).repeat(dates), torch.arange(dates).repeat_interleave(entities)


def sizes(split):
    return [0 if mask is None else int(mask.sum()) for mask in split]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([10] * 10, [60, 20, 20]),
        ([1, 1, 50], [1, 1, 50]),
        ([98, 1, 1], [98, 1, 1]),
        ([5, 5], [5, 0, 5]),
    ],
)
def test_rows_of_one_time_stay_together(counts, expected):
    time = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    assert sizes(split_by_time(time, time >= 0)) == expected
    assert split_by_time(0 * time, time >= 0) is None


@pytest.mark.parametrize(("dates", "horizon"), [(12, 1), (12, 3), (6, 3), (40, 7)])
def test_no_window_reaches_into_the_next_part(dates, horizon):
    entity, time = panel(30, dates)
    split = split_by_time(time, time >= 0, entity=entity, label_time=time + horizon)
    parts = [time[mask] for mask in split if mask is not None]
    for earlier, later in itertools.pairwise(parts):
        assert earlier.max() + horizon == later.min()


def test_without_a_horizon_parts_differ_in_entities_whatever_the_order():
    entity, time = panel(100, 10)
    split = split_by_time(time, time >= 0, entity=entity)
    assert sizes(split) == [360, 40, 40]
    assert sum(len(entity[mask].unique()) for mask in split) == 100
    order = torch.randperm(1000, generator=torch.Generator().manual_seed(0))
    shuffled = split_by_time(time[order], time >= 0, entity=entity[order])
    assert all(one[order].equal(other) for one, other in zip(split, shuffled, strict=True))
    assert sizes(split_by_time(time, time >= 0, entity=torch.arange(1000))) == [600, 200, 200]


def test_the_entity_is_what_the_labels_are_about():
    generator, rows = torch.Generator().manual_seed(0), torch.arange(1200)
    doctor, ward = (torch.randint(n, (1200,), generator=generator) for n in (300, 12))
    links = {"doctor": doctor, "ward": ward, "visit": rows // 2, "patient": rows // 6}
    y = torch.randint(2, (200,), generator=generator)[links["patient"]]
    assert repeated_entity(links, y, rows >= 0, False) == "patient"
    assert repeated_entity(links, y, rows < 600, False) == "patient"
    assert repeated_entity({"ward": ward}, y, rows >= 0, True) is None
    assert repeated_entity({"patient": rows // 6}, y, rows % 6 > 1, False) is None
