import itertools
import signal
from contextlib import suppress

import orjson
import pytest

from estimand.core import work
from estimand.runtime import timeslice
from estimand.runtime.timeslice import SliceSpent, TimeSlice


@pytest.fixture
def slices(monkeypatch):
    # The fatal timer would end pytest itself.
    monkeypatch.setattr(timeslice, "_FATAL_SECONDS", 600)
    handlers = {each: signal.getsignal(each) for each in (signal.SIGALRM, signal.SIGPROF)}
    yield TimeSlice()
    for each, handler in handlers.items():
        signal.signal(each, handler)


def encode_for_ever():
    orjson.dumps(object(), default=lambda _: sum(1 for _ in itertools.count()))


def hide_the_fault():
    with suppress(TypeError):
        encode_for_ever()


@pytest.mark.parametrize("job", [encode_for_ever, hide_the_fault])
def test_a_slice_that_ends_inside_a_library_is_spent_and_no_fault(slices, job):
    with pytest.raises(SliceSpent):
        slices.run(job)


def test_a_job_that_is_stopped_leaves_no_budget_for_the_next(slices):
    def stopped_as_its_budget_begins():
        work.Budget(1).__enter__()
        encode_for_ever()

    with pytest.raises(SliceSpent):
        slices.run(stopped_as_its_budget_begins)
    assert work.current().affords(2)
