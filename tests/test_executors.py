import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import chordwalk as cw
from chordwalk.executors import Workers, open_executor


@pytest.fixture(scope="module", params=["serial", "threads", "processes", "dask"])
def executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
    elif request.param == "dask":
        distributed = pytest.importorskip("distributed")
        with (
            distributed.LocalCluster(
                n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ) as cluster,
            open_executor(scheduler=cluster.scheduler_address) as client,
        ):
            yield client
    else:
        with open_executor(2 if request.param == "processes" else None) as pool:
            yield pool


def test_results_keep_their_order_and_lambdas_travel(executor):
    offset = 3
    workers = Workers(lambda pair: pair[0] * pair[1] + offset, executor)
    assert workers.map((i, i) for i in range(20)) == [i * i + 3 for i in range(20)]
    assert workers.map([]) == []


def test_items_may_be_endless(executor):
    results = Workers(lambda item: -item, executor).as_completed(itertools.count())
    assert all(result == -position for position, result in itertools.islice(results, 10))
    results.close()


def test_an_error_comes_back_whole(executor):
    def fail(item):
        raise cw.CallbackError("no good", point=item)

    with pytest.raises(cw.CallbackError, match="no good") as caught:
        Workers(fail, executor).map([7])
    assert caught.value.point == 7


def test_work_that_cannot_travel_is_explained():
    lock = threading.Lock()
    with open_executor(1) as pool, pytest.raises(cw.InvalidInput, match="ThreadPoolExecutor"):
        Workers(lambda item: lock.locked(), pool)


@pytest.mark.parametrize("wrong", [4, "dask", ThreadPoolExecutor])
def test_other_things_are_no_executors(wrong):
    with pytest.raises(cw.InvalidInput, match="executor must be"):
        Workers(abs, wrong)
