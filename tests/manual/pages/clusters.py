"""A Dask cluster on the loopback interface, for the example to connect to."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import geomstats_msvm as gm

distributed = pytest.importorskip("distributed")

CLUSTER_STACK = ExitStack()


def write_input_files():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"scheduler_file": str(Path("scheduler.json").resolve())},
    )
    CLUSTER_STACK.enter_context(cluster)
    CLUSTER_STACK.callback(assert_workers_ran_tasks, cluster)


def assert_workers_ran_tasks(cluster):
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 1


def check_results(namespace):
    CLUSTER_STACK.close()
    expected = gm.direction_permutation_test(
        namespace["model"], namespace["X"], namespace["y"], 19, random_state=0
    )
    assert_allclose(namespace["result"].null_distribution, expected.null_distribution)
