"""Inference on a real Dask cluster: two worker processes on loopback."""

import os

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.model_selection import GridSearchCV

from geomstats_msvm import (
    TangentDWD,
    direction_permutation_test,
    factor_permutation_test,
    make_gaussian_classes,
    out_of_fold_scores,
    sampling_variation,
)

distributed = pytest.importorskip("distributed")

X, Y = make_gaussian_classes((8, 12), 3000, 0.1, random_state=0)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def make_logging_model(log_directory, fatal_fit_number=None):
    """Return a model that logs the process of each fit and of each unpickling.

    From fit number `fatal_fit_number` on, the first worker to fit it exits.
    """
    client_pid = os.getpid()

    def log_pid(file_name):
        with open(log_directory / file_name, "a") as log_file:
            print(os.getpid(), file=log_file)

    def exit_first_worker():
        try:
            (log_directory / "exited").touch(exist_ok=False)
        except FileExistsError:
            return
        os._exit(1)

    class LoggingDWD(TangentDWD):
        def __setstate__(self, state):
            vars(self).update(state)
            if os.getpid() != client_pid:
                log_pid("transfers")

        def fit(self, X, y):
            log_pid("fits")
            n_fits = len((log_directory / "fits").read_text().split())
            is_worker = os.getpid() != client_pid
            if is_worker and fatal_fit_number and n_fits >= fatal_fit_number:
                exit_first_worker()
            return super().fit(X, y)

    return LoggingDWD(C="scale")


def test_inference_on_dask_cluster_matches_single_process(client):
    def run_analyses():
        model = TangentDWD()
        return [
            direction_permutation_test(
                model, X, Y, 19, random_state=0
            ).null_distribution,
            factor_permutation_test(model, X, Y, random_state=0).p_values_fwer,
            sampling_variation(model, X, Y, 8, random_state=0).angles,
            out_of_fold_scores(model, X, Y),
            GridSearchCV(model, {"power": [1, 2]}, cv=2)
            .fit(X, Y)
            .cv_results_["mean_test_score"],
        ]

    with parallel_config(backend="dask"), distributed.get_task_stream() as task_stream:
        cluster_results = run_analyses()
    assert task_stream.data
    for cluster_result, local_result in zip(
        cluster_results, run_analyses(), strict=True
    ):
        np.testing.assert_allclose(cluster_result, local_result, rtol=1e-9)


def test_parallel_map_sends_data_once_to_each_worker(client, tmp_path):
    with parallel_config(backend="dask"):
        direction_permutation_test(
            make_logging_model(tmp_path), X, Y, 400, statistic="training"
        )
    fit_pids = (tmp_path / "fits").read_text().split()
    assert len(fit_pids) - fit_pids.count(str(os.getpid())) == 400
    assert 1 <= len((tmp_path / "transfers").read_text().split()) <= 2


def test_parallel_map_survives_worker_exit(client, tmp_path):
    model = make_logging_model(tmp_path, fatal_fit_number=5)
    with parallel_config(backend="dask"):
        cluster_result = direction_permutation_test(
            model, X, Y, 80, random_state=0, statistic="training"
        )
    assert (tmp_path / "exited").exists()
    local_result = direction_permutation_test(
        TangentDWD(C="scale"), X, Y, 80, random_state=0, statistic="training"
    )
    np.testing.assert_allclose(
        cluster_result.null_distribution, local_result.null_distribution, 1e-9
    )
