import threading
from contextlib import closing
from itertools import count, islice

import pytest

from pydarknet.pipeline.parallel import ordered_map


def test_results_keep_their_order_when_work_does_not():
    second_done = threading.Event()

    def work(number):
        assert second_done.wait(60) if number == 0 else second_done.set() is None
        return number

    assert [*ordered_map(work, range(50), 2)] == [*range(50)]


def test_the_pipeline_reads_only_a_little_ahead():
    numbers = count()
    with closing(ordered_map(str, numbers, 2)) as results:
        assert len([*islice(results, 100)]) == 100
    assert next(numbers) < 110


def test_an_error_in_reading_comes_after_the_results_before_it():
    results = ordered_map(str, (1 // number for number in (1, 0)), 2)
    assert next(results) == "1"
    with pytest.raises(ZeroDivisionError):
        next(results)
