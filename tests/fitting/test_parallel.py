"""Work that is shared between the calling thread and the workers."""

import pytest

from derive.fitting.parallel import BackgroundTasks, map_in_threads


def test_nested_maps_keep_their_order():
    actual = map_in_threads(lambda row: map_in_threads(lambda column: (row, column), range(9)), range(9))
    assert actual == [[(row, column) for column in range(9)] for row in range(9)]


@pytest.mark.parametrize("failing_item", [0, 1, 49])
def test_exception_reaches_the_caller(failing_item):
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda item: 1 / (item - failing_item), range(50))


def test_each_task_runs_once():
    calls = []
    with BackgroundTasks() as tasks:
        waiters = [tasks.submit(lambda index=index: calls.append(index) or index) for index in range(50)]
        assert [wait() for wait in reversed(waiters)] == list(reversed(range(50)))
    assert sorted(calls) == list(range(50))
