import numpy as np
import pytest
from numpy.testing import assert_allclose
from outline_samples import make_blobs, make_leaves, retrace_outlines

import geomstats_msvm as gm

N_POINTS = 32
SPACE = gm.OutlineSpace(N_POINTS)


def get_invariant_weight(model):
    weights = model.kernel_weights_
    assert sum(weights.values()) == pytest.approx(1)
    return sum(weights[name] for name in weights if name.startswith("invariant"))


@pytest.mark.parametrize(
    "classifier_class",
    [
        gm.GeodesicMeanDifference,
        gm.TangentSVM,
        gm.TangentDWD,
        gm.IterativeTangentSVM,
        gm.IterativeTangentDWD,
        gm.ManifoldSVM,
        gm.ManifoldDWD,
        gm.KernelDiscriminant,
    ],
)
def test_classifiers_separate_leaves_however_they_were_traced(classifier_class):
    leaves, y = make_leaves(50, seed=0, lobe=0.2)
    X = gm.resample_outlines(leaves, N_POINTS)
    model = classifier_class(SPACE).fit(X[:20], y[:20])
    assert model.score(X[20:], y[20:]) > 0.9

    retraced = np.array(retrace_outlines(X, seed=0))
    retraced_model = classifier_class(SPACE).fit(retraced[:20], y[:20])
    decisions = model.decision_function(X)
    assert_allclose(
        retraced_model.decision_function(retraced),
        decisions,
        atol=1e-3 * np.abs(decisions).max(),
    )


def test_manifold_dwd_stops_early_and_reproducibly_on_blobs():
    blobs, y = make_blobs(100, seed=1)
    X = gm.resample_outlines(blobs, N_POINTS)
    model = gm.ManifoldDWD(SPACE).fit(X, y)
    assert model.n_iter_ < 40
    retraced_model = gm.ManifoldDWD(SPACE).fit(retrace_outlines(X, seed=0), y)
    assert_allclose(
        retraced_model.decision_function(X), model.decision_function(X), atol=1e-5
    )


def test_kernel_discriminant_uses_invariants_for_outlines_without_an_axis():
    blobs, y = make_blobs(160, seed=0)
    X = gm.resample_outlines(blobs, N_POINTS)
    model = gm.KernelDiscriminant(SPACE).fit(X[:80], y[:80])
    assert get_invariant_weight(model) > 0.8
    assert model.score(X[80:], y[80:]) > 0.9
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_kernel_discriminant_omits_invariants_for_a_fixed_number_of_factors():
    leaves, y = make_leaves(20, seed=0)
    X = gm.resample_outlines(leaves, N_POINTS)
    model = gm.KernelDiscriminant(SPACE, select_factors=4).fit(X, y)
    assert get_invariant_weight(model) == 0


def test_outline_alignment_matches_points_and_preserves_distances():
    leaves, _ = make_leaves(10, seed=0, lobe=0, noise=0.005)
    X = np.array(retrace_outlines(gm.resample_outlines(leaves, N_POINTS), seed=0))
    original = X.copy()
    alignment = gm.OutlineAlignment().fit(X)
    aligned = alignment.transform(X)
    assert np.array_equal(X, original)
    assert SPACE.metric.dist(aligned, X).max() < 1e-10
    assert np.abs(aligned - alignment.mean_).max() < 0.03 * np.ptp(alignment.mean_)
    mean_log = SPACE.metric.log(X, alignment.mean_).mean(axis=0)
    assert SPACE.metric.norm(mean_log, alignment.mean_) < 1e-9
    with pytest.raises(ValueError, match="resample_outlines"):
        gm.OutlineAlignment().fit(np.ones((4, 8, 3)))


def test_group_centering_removes_a_difference_between_sites_of_outlines():
    leaves, sites = make_leaves(20, seed=0, lobe=0.2)
    X = gm.resample_outlines(retrace_outlines(leaves, seed=0), N_POINTS)

    def compute_site_distance(points):
        means = [gm.frechet_mean(SPACE, points[sites == site]) for site in (0, 1)]
        return SPACE.metric.dist(*means)

    centred = gm.GroupCentering(SPACE).fit_transform(X, groups=sites)
    assert compute_site_distance(centred) < 0.05 * compute_site_distance(X)
