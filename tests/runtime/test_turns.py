"""The order of the express lane."""

import asyncio

import pytest

from estimand.runtime.turns import Ticket, Turns
from estimand.runtime.worker import Job


@pytest.fixture
def ticket():
    loop = asyncio.new_event_loop()
    yield lambda body, path="/v1/mle": Ticket(Job(path, "", body), loop.create_future())
    loop.close()


def waiting(*tickets):
    turns = Turns()
    for each in tickets:
        turns.add(each)
    return turns


def test_a_shape_ignores_numbers_and_their_count(ticket):
    shape = ticket(b'{"x":[1,2]}').shape
    assert ticket(b'{"x": [-30.5, 4, 5]}').shape == shape
    assert ticket(b'{"y":[1,2]}').shape != shape
    assert ticket(b'{"x":[1,2]}', "/v1/map").shape != shape


def test_a_new_shape_goes_first_and_each_keeps_its_own_order(ticket):
    a1, a2, b, a3 = map(ticket, [b"a1", b"a2", b"b", b"a3"])
    turns = waiting(a1, a2, b, a3)
    assert turns.take(9, ()) == [b, a1, a2, a3]


def test_a_line_is_shortened_from_its_oldest(ticket):
    a1, a2, b, a3 = map(ticket, [b"a1", b"a2", b"b", b"a3"])
    turns = waiting(a1, a2, b, a3)
    assert turns.shorten(b.shape, 1) == []
    assert turns.shorten(a1.shape, 1) == [a1, a2]
    assert turns.take(9, ()) == [b, a3]


def test_a_shape_that_has_had_its_turn_goes_last(ticket):
    b, a1, a2 = map(ticket, [b"b", b"a1", b"a2"])
    turns = waiting(b, a1, a2)
    assert turns.take(9, ()) == [a1, a2, b]
    turns.end_turn([a1], [a2, b])
    assert turns.take(9, ()) == [b, a2]


def test_a_resting_shape_is_left_for_an_ordinary_worker(ticket):
    b, a1, a2 = map(ticket, [b"b", b"a1", b"a2"])
    turns = waiting(b, a1, a2)
    a1.result.cancel()
    assert turns.take(9, passing_over={a1.shape}) == [b]
    assert turns.take_oldest() is a2
    assert turns.take_oldest() is None


def test_only_the_stale_are_moved_out(ticket):
    tickets = list(map(ticket, [b"a1", b"b", b"a2"]))
    for time, each in enumerate(tickets):
        each.arrived = time
    turns = waiting(*tickets)
    assert turns.take_older_than(1.5) == [tickets[1], tickets[0]]
    assert turns.take(9, ()) == [tickets[2]]
