"""Inference accepts searches, pipelines, other libraries' classifiers, and any X."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    StratifiedGroupKFold,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import geomstats_msvm as gm
from geomstats_msvm.inference.models import fit_clone, is_search

SPACE = NFoldManifold(Hypersphere(2), 6)
POINTS, Y = gm.make_sphere_classes((12, 12), 6, 0.9, 0.02, 2, random_state=0)
TABLE = pd.DataFrame(POINTS.reshape(24, -1)).add_prefix("x")
RNG = np.random.default_rng(0)
SERIES = [RNG.normal(size=(40 + i, 3)) * [1, 1 + y, 1] for i, y in enumerate(Y)]
SVC_PIPELINE = make_pipeline(gm.TangentCoordinates(SPACE), SVC())


def compute_covariances(series):
    return np.array([np.cov(samples.T) for samples in series])


CASES = {
    "search": (GridSearchCV(gm.TangentDWD(SPACE), {"power": [1, 2]}, cv=2), POINTS),
    "kernel pipeline": (SVC_PIPELINE, POINTS),
    "search of a pipeline": (GridSearchCV(SVC_PIPELINE, {"svc__C": [1]}, cv=2), POINTS),
    "kernel discriminant": (gm.KernelDiscriminant(SPACE), POINTS),
    "plain": (RidgeClassifier(), TABLE),
    "probabilities": (GaussianNB(), TABLE.to_numpy()),
    "ragged": (
        make_pipeline(
            FunctionTransformer(compute_covariances), gm.TangentDWD(SPDMatrices(3))
        ),
        SERIES,
    ),
    "mixed table": (
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(), ["side"]), remainder=StandardScaler()
            ),
            RidgeClassifier(),
        ),
        TABLE.assign(side=["L", "R"] * 12),
    ),
}


@pytest.mark.parametrize("covariates", [None, np.cos(np.arange(24))], ids=["", "age"])
@pytest.mark.parametrize(("model", "X"), CASES.values(), ids=CASES)
def test_direction_permutation_test_and_estimate_performance_accept_any_model(
    model, X, covariates
):
    options = {"covariates": covariates, "random_state": 0}
    assert gm.direction_permutation_test(model, X, Y, 2, **options).statistic > 3
    assert gm.estimate_performance(model, X, Y, 3, **options).auc.value > 0.9


@pytest.mark.parametrize("case", ["search", "kernel pipeline", "search of a pipeline"])
def test_factor_permutation_test_uses_factors_of_model_space(case):
    model, X = CASES[case]
    result = gm.factor_permutation_test(model, X, Y, 99, random_state=0)
    assert (result.p_values_fwer <= 0.01).tolist() == [True] * 2 + [False] * 4


def test_factor_permutation_test_stops_before_supervised_step():
    model = make_pipeline(StandardScaler(), SelectKBest(k=2), SVC())
    assert gm.factor_permutation_test(model, TABLE, Y, 9).p_values.shape == (18,)


def test_sampling_variation_and_factor_shares_accept_search():
    model, X = CASES["search"]
    assert gm.sampling_variation(model, X, Y, 2, random_state=0).angles.max() < 0.5
    assert gm.factor_shares(model.fit(X, Y))[:2].sum() > 0.8


def test_out_of_fold_scores_are_invariant_to_order_of_ragged_samples():
    model = CASES["ragged"][0]
    scores = gm.out_of_fold_scores(model, SERIES, Y)
    reversed_scores = gm.out_of_fold_scores(model, SERIES[::-1], Y[::-1])
    np.testing.assert_allclose(reversed_scores[::-1], scores, 1e-6)


@pytest.mark.parametrize(("is_tagged", "n_fits"), [(True, 1), (False, 15)])
def test_ignores_labels_attribute_prevents_refitting_a_step(is_tagged, n_fits):
    fit_sizes = []

    class CountingStep(TransformerMixin, BaseEstimator):
        ignores_labels = is_tagged

        def fit(self, X, y=None):
            fit_sizes.append(len(X))
            return self

        def transform(self, X):
            return X

    gm.direction_permutation_test(
        make_pipeline(CountingStep(), GaussianNB()), TABLE, Y, 2
    )
    assert len(fit_sizes) == n_fits


@pytest.mark.parametrize(
    "function", [gm.direction_permutation_test, gm.estimate_performance]
)
def test_each_fit_receives_subjects_of_its_training_samples(function):
    subjects = np.arange(24) // 2
    subject_fractions = []

    class RecordingClassifier(GaussianNB):
        def fit(self, X, y, subjects=None):
            # Column 0 encodes the subject, so aligned rows give one pair a subject.
            n_distinct_pairs = np.unique([X[:, 0], subjects], axis=1).shape[1]
            subject_fractions.append(n_distinct_pairs / len(X))
            return super().fit(X, y)

    X = np.column_stack([subjects, TABLE])
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            StandardScaler(), RecordingClassifier().set_fit_request(subjects=True)
        )
    function(model, X, Y, 2, subjects=subjects)
    assert set(subject_fractions) == {0.5}


def test_estimate_performance_accepts_search_with_group_splitter():
    model = GridSearchCV(RidgeClassifier(), {"alpha": [1]}, cv=StratifiedGroupKFold(2))
    result = gm.estimate_performance(model, TABLE, Y, subjects=np.arange(24) // 2)
    assert result.auc.value > 0.9


def test_out_of_fold_scores_rejects_pairwise_decision_function():
    with pytest.raises(ValueError, match="a score for each class"):
        gm.out_of_fold_scores(SVC(decision_function_shape="ovo"), TABLE, [0, 1, 2] * 8)


def test_group_centering_step_receives_groups_inside_folds():
    X, y = gm.make_gaussian_classes((24, 24), 10, 1.0, random_state=0)
    sites = np.arange(48) % 4
    X += 10 * np.random.default_rng(0).normal(size=(4, 10))[sites]
    model = make_pipeline(gm.GroupCentering(), gm.GeodesicMeanDifference())
    assert gm.estimate_performance(model, X, y, groups=sites).auc.value > 0.9
    assert gm.estimate_performance(model[-1], X, y, subjects=sites).auc.value < 0.7
    assert gm.direction_permutation_test(model, X, y, 19, sites).p_value == 0.05
    assert gm.factor_permutation_test(model, X, y, 19, sites).p_value == 0.05


def test_covariates_remove_accuracy_and_stability_due_to_confounder():
    X, y = gm.make_gaussian_classes((40, 40), 30, 0.0, random_state=0)
    age = np.random.default_rng(0).normal(1.5 * y)
    X = X + age[:, None]
    model = gm.GeodesicMeanDifference()
    assert gm.estimate_performance(model, X, y).auc.low > 0.6
    assert gm.estimate_performance(model, X, y, covariates=age).auc.low < 0.5
    unadjusted = gm.sampling_variation(model, X, y, 9, random_state=0)
    adjusted = gm.sampling_variation(model, X, y, 9, random_state=0, covariates=age)
    assert np.median(unadjusted.angles) < 0.25
    assert np.median(adjusted.angles) > 0.5


def test_inference_imputes_missing_landmarks_in_first_step():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 2)) + 0.03 * rng.normal(size=(24, 8, 2))
    X[Y == 1, 3] += 0.4
    X[[0, 13], [0, 5]] = np.nan
    model = make_pipeline(gm.LandmarkPreparation(), gm.TangentDWD(gm.shape_space(8, 2)))
    assert gm.direction_permutation_test(model, X, Y, 19).p_value == 0.05
    assert gm.factor_permutation_test(model, X, Y, 19).statistics.argmax() == 3
    assert gm.estimate_performance(model, X, Y).auc.value == 1
    resample_shares = gm.sampling_variation(model, X, Y, 2).shares
    assert resample_shares.argmax(axis=1).tolist() == [3, 3]


def make_confounded_covariances():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    sites = np.arange(60) // 10
    age = rng.uniform(size=60)
    log_variances = 0.3 * rng.normal(size=(60, 2)) + np.outer(
        y + 9 * age + sites, [1, 0]
    )
    return (
        np.exp(log_variances)[:, :, None] * np.eye(2),
        y,
        {"covariates": age, "groups": sites},
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"scoring": "roc_auc"}, {"scoring": ["f1", "recall"], "refit": "f1"}],
)
@pytest.mark.parametrize("metadata_names", [["covariates"], ["covariates", "groups"]])
def test_search_over_pipeline_receives_metadata_under_any_scorer(
    options, metadata_names
):
    X, y, metadata = make_confounded_covariances()
    if "groups" not in metadata_names:
        X[:, 0, 0] /= np.exp(metadata["groups"])
    pipeline = make_pipeline(gm.TangentCoordinates(SPDMatrices(2)), SVC())
    search = GridSearchCV(
        pipeline, {"svc__gamma": [1e9, 1]}, error_score="raise", **options
    )
    metadata = {key: metadata[key] for key in metadata_names}
    assert (
        gm.estimate_performance(search, X, y, **metadata).balanced_accuracy.value > 0.8
    )


def test_estimate_performance_adjusts_scikit_learn_meta_estimators():
    X, y, metadata = make_confounded_covariances()
    space = SPDMatrices(2)
    for model in (
        TunedThresholdClassifierCV(gm.TangentDWD(space)),
        make_pipeline(gm.TangentCoordinates(space), AdaBoostClassifier(n_estimators=5)),
    ):
        result = gm.estimate_performance(model, X, y, **metadata)
        assert result.balanced_accuracy.value > 0.8


def test_estimate_performance_adjusts_after_transformer_without_routing():
    X, y, metadata = make_confounded_covariances()
    selector = SelectFromModel(AdaBoostClassifier(n_estimators=2), threshold=-1.0)
    model = make_pipeline(gm.TangentCoordinates(SPDMatrices(2)), selector, SVC())
    assert (
        gm.estimate_performance(model, X, y, **metadata).balanced_accuracy.value > 0.8
    )


def test_fit_clone_passes_no_metadata_to_step_that_does_not_request_it():
    class GroupRecorder(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None, groups=None):
            self.groups_ = groups
            return self

        def transform(self, X):
            return X

    model = make_pipeline(GroupRecorder(), gm.GroupCentering(), GaussianNB())
    fitted = fit_clone(model, TABLE.to_numpy(), Y, {"groups": np.arange(24) % 2})
    assert fitted[0].groups_ is None
    assert list(fitted[1].means_) == [0, 1]
    assert list(fitted.named_steps) == list(model.named_steps)


def test_is_search_recognises_scikit_learn_searches_and_no_other_wrapper():
    for search_class in (GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV):
        assert is_search(search_class(SVC(), {"C": [1]}))
    assert not is_search(TunedThresholdClassifierCV(SVC()))
