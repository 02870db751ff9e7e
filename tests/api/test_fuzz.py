"""Short seeded runs of benchmarks/fuzz.py."""

from benchmarks.fuzz import fuzz_extremes, fuzz_spec


def test_extreme_numbers_get_a_result_or_a_named_reason():
    tally = fuzz_extremes(150, seed=0)
    assert tally.faults == {}
    assert tally.statuses[200] >= 30, "too few requests reach the methods to test them"


def test_the_server_keeps_to_the_document(server):
    run = fuzz_spec(server, examples=4, seed=0)
    assert run.returncode == 0, run.stdout
