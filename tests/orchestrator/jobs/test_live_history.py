"""What a live run remembers, where its buffers fill up."""

import contextlib
import json
import random

import pytest

from orchestrator.jobs.live import past, records
from orchestrator.jobs.live.entries import parse


def line(**event):
    return parse(json.dumps(event).encode(), "", 0, (1, 5))


def test_the_past_answers_for_ratings_that_are_written_and_for_those_that_wait(monkeypatch):
    monkeypatch.setattr(past, "_WRITTEN_AT_ONCE", 7)
    draw, rated, ids = random.Random(0), set(), [str(n) for n in range(40)]
    with contextlib.closing(past.Past((1, 5))) as kept:
        for _ in range(300):
            rated.add(pair := (draw.choice(ids), draw.choice(ids)))
            kept.add(line(type="rating", time=1, user=pair[0], item=pair[1], value=3))
            user, items = pair[0], {item for _, item in rated}
            match draw.randrange(20):
                case 0:
                    assert kept.knows(user)
                case 1:
                    assert kept.has_rated(user, ids) == [(user, item) in rated for item in ids]
                case 2:
                    assert kept.in_catalog(ids) == [item in items for item in ids]
                case 3:
                    assert kept.catalog_size == len(items)


@pytest.mark.parametrize("remembered", [1, 100])
def test_a_record_that_follows_its_subjects_ratings_precedes_the_next(remembered, monkeypatch):
    monkeypatch.setattr(records, "_MOST_REMEMBERED", remembered)
    rating, record = line(type="rating", time=1, user=1, item=2, value=3), line(type="item", item=2)
    with contextlib.closing(records.HeldRecords()) as held:
        sent = held.warm_up([rating, rating, record, rating, rating])
        assert [each.type for each in sent] == ["rating", "rating", "item", "rating", "rating"]
