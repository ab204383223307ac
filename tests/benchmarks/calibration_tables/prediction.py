"""Probabilities, typicality and the intervals of performance, on new samples."""

from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from calibration_runner import ALPHA, Quantity, Table, make_coverage
from calibration_studies import SIMULATED_NOISES, STANDARD_DESIGNS, Design
from sklearn.metrics import recall_score, roc_auc_score, roc_curve

import geomstats_msvm as gm
from geomstats_msvm.inference import models
from geomstats_msvm.inference.preparation import add_adjustment_steps
from geomstats_msvm.study import classification

# In standard deviations of each coordinate. This makes the accuracy 0.7 to 0.9.
SIMULATED_SHIFT = 0.2
REAL_SHIFT = 0.1
# The new subjects of each class. The hippocampi have no more than this to spare.
N_NEW_REAL = 68
N_NEW_SIMULATED = 300
# The false positive rate at which the band of the ROC curve is checked.
CHECKED_RATE = 0.2


@dataclass(frozen=True)
class PredictionDesign:
    design: Design
    are_sites_new: bool = False
    #: If not 0, the classes differ by this much in five coordinates, and in no other.
    local_shift: float = 0.0
    classifier_class: type = gm.KernelDiscriminant

    def simulate(self, noise, rng):
        is_simulated = noise in SIMULATED_NOISES.values()
        shift = SIMULATED_SHIFT if is_simulated else REAL_SHIFT
        if self.local_shift:
            n_coordinates = noise(rng, 1).shape[1]
            shift = self.local_shift * (np.arange(n_coordinates) < 5)
        return self.design.simulate(
            noise,
            rng,
            shift=shift,
            n_new=N_NEW_SIMULATED if is_simulated else N_NEW_REAL,
            are_sites_new=self.are_sites_new,
        )


def make_design(label, **options):
    # In 500 dimensions, a larger ratio would separate the classes by their norms alone.
    design = replace(STANDARD_DESIGNS[label], std_ratio=1.05)
    return PredictionDesign(design, **options)


def measure_predictions(design, noise, rng):
    study = design.simulate(noise, rng)
    # Real samples share a mean that differs between coordinates, as a shape does.
    template = rng.normal(size=study.X.shape[1])
    study = study._replace(X=study.X + template)
    # Repeating the cross-validation takes most of the time, and changes no prediction.
    with mock.patch.object(classification, "_MAX_REPEATS", 1):
        comparison = gm.compare_groups(
            study.X, study.y, n_permutations=19, verbose=False, **study.arguments
        )
    new = study.new._replace(X=study.new.X + template)
    predictions = comparison.predict(new.X, **new.arguments)
    accuracy = np.mean(predictions["label"] == new.y)
    confidence = predictions[[0, 1]].max(axis=1).mean()

    # One sample in ten is scrambled, so that a new site is still centred on members.
    is_scrambled = np.arange(len(new.y)) % 10 == 0
    scrambled_X = new.X.copy()
    scrambled_X[is_scrambled] = rng.permuted(new.X[is_scrambled], axis=1)
    scrambled = comparison.predict(scrambled_X, **new.arguments)[is_scrambled]
    return {
        "accuracy": accuracy,
        "overconfidence": confidence - accuracy,
        "members": np.mean(predictions["typicality"] <= ALPHA),
        "scrambled": np.mean(scrambled["typicality"] <= ALPHA),
    }


def is_covered(estimate, true_value):
    return estimate.low <= true_value <= estimate.high


def measure_coverage(design, noise, rng):
    study = design.simulate(noise, rng)
    classifier = design.classifier_class()
    performance = gm.estimate_performance(
        classifier, study.X, study.y, random_state=rng, **study.arguments
    )
    study_design = models.make_design(classifier, study.X, study.y, **study.arguments)
    pipeline = add_adjustment_steps(classifier, study_design)
    fitted = models.fit_clone(pipeline, study.X, study.y, study.arguments)
    new = study.new
    scores = models.compute_class_scores(fitted, new.X, new.arguments) @ [-1, 1]

    specificity, sensitivity = recall_score(new.y, scores > 0, average=None)
    accuracy = (sensitivity + specificity) / 2
    curve_value = np.interp(CHECKED_RATE, *roc_curve(new.y, scores)[:2])
    curve = performance.roc_curve
    rate_index = np.abs(curve.false_positive_rates - CHECKED_RATE).argmin()
    return {
        "accuracy": is_covered(performance.balanced_accuracy, accuracy),
        "auc": is_covered(performance.auc, roc_auc_score(new.y, scores)),
        "sensitivity": is_covered(performance.sensitivity, sensitivity),
        "specificity": is_covered(performance.specificity, specificity),
        "roc": curve.low[rate_index] <= curve_value <= curve.high[rate_index],
        "width": performance.balanced_accuracy.high - performance.balanced_accuracy.low,
    }


COVERAGE_QUANTITIES = {
    "accuracy": make_coverage("Balanced accuracy"),
    "auc": make_coverage("AUC"),
    "sensitivity": make_coverage("Sensitivity"),
    "specificity": make_coverage("Specificity"),
    "roc": make_coverage("ROC curve at 20% false positives"),
    "width": Quantity("Width of the accuracy's interval", is_fraction=False),
}
STUDY_DESCRIPTION = (
    "The classes' standard deviations are 1.05 : 1. There are 600 new subjects in "
    "simulated noise, and 136 in real noise."
)

TABLES = [
    Table(
        name="prediction",
        title="Probabilities and typicality of new samples",
        description="`study.predict` classifies new subjects after each of 25 studies. "
        "The confidence is the probability of the predicted class. A scrambled sample "
        "has its coordinates in a random order. The coordinates' means vary by one "
        "standard deviation of the noise. "
        f"{STUDY_DESCRIPTION}",
        measure=measure_predictions,
        quantities={
            "accuracy": Quantity("Accuracy", is_fraction=False),
            "overconfidence": Quantity(
                "Mean confidence minus accuracy", -0.07, 0.07, is_fraction=False
            ),
            "members": Quantity("Members with typicality ≤ 0.05", 0.02, 0.09),
            "scrambled": Quantity("Scrambled with typicality ≤ 0.05", low=0.95),
        },
        designs={
            "No design": make_design("No design"),
            "Covariates": make_design("Covariates"),
            "Known sites": make_design("Sites"),
            "New sites": make_design("Sites", are_sites_new=True),
            "Repeated scans": make_design("Repeated scans"),
            "All three": make_design("All three"),
            "All three, new sites": make_design("All three", are_sites_new=True),
        },
        n_studies=25,
    ),
    Table(
        name="performance",
        title="Intervals of performance",
        description="How often the 95% intervals of `estimate_performance` contain "
        "what `KernelDiscriminant`, fitted to the whole study, scores on new subjects, "
        "in 100 studies. With sites, the subjects come from new sites. "
        f"{STUDY_DESCRIPTION} In the hippocampi, accuracy rises steeply between the "
        "size of a fold and that of the study, so the estimates err low. The final "
        "model often makes no error on the new subjects, and an interval reaches 1 "
        "only if cross-validation makes none either.",
        measure=measure_coverage,
        quantities=COVERAGE_QUANTITIES,
        designs={
            label: make_design(label, are_sites_new=True) for label in STANDARD_DESIGNS
        },
        n_studies=100,
    ),
    Table(
        name="local",
        title="Intervals of performance, for a local difference",
        description="The same, in 100 studies of Gaussian noise whose classes differ "
        "in five of the 500 coordinates, by the stated number of standard deviations. "
        "The whole study often selects coordinates that its smaller folds miss.",
        measure=measure_coverage,
        quantities=COVERAGE_QUANTITIES,
        designs={
            f"`{classifier_class.__name__}`, {shift}": make_design(
                "No design", local_shift=shift, classifier_class=classifier_class
            )
            for classifier_class in (gm.KernelDiscriminant, gm.TangentDWD)
            for shift in (1.2, 1.8)
        },
        noises={"Gaussian noise": ("Gaussian",)},
        n_studies=100,
    ),
]
