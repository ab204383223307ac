"""The noise distributions and study designs that the calibration benchmark simulates.

A noise is a function of a random generator and a number of samples. It returns
Euclidean coordinates, [n_samples, n_coordinates], of mean 0 and average variance 1.
"""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from geomstats.geometry.spd_matrices import SPDMatrices

import geomstats_msvm as gm

N_COORDINATES = 500
# The probability of each of three sites, in each class.
SITE_PROBABILITIES = np.array([[9, 4, 3], [3, 5, 8]]) / 16
AGE_GAP_YEARS = 8
# The standard deviations of these effects, relative to that of the noise.
AGE_SLOPE_STD = 0.1
SCAN_STD = 0.5
PAIR_STD = 3.0


def draw_gaussian_noise(rng, n_samples):
    return rng.normal(size=(n_samples, N_COORDINATES))


def draw_student_noise(rng, n_samples):
    """Draw Student's t with 3 degrees of freedom, by sample or by entry at random."""
    scale_shape = (n_samples, rng.choice([1, N_COORDINATES]))
    return draw_gaussian_noise(rng, n_samples) / np.sqrt(rng.chisquare(3, scale_shape))


def draw_exponential_noise(rng, n_samples):
    return rng.exponential(size=(n_samples, N_COORDINATES)) - 1


@cache
def load_tangent_coordinates(path):
    X = np.load(path)["X"]
    is_covariance = X.ndim == 3 and X.shape[1] == X.shape[2]
    space = SPDMatrices(X.shape[1]) if is_covariance else gm.MRepSpace.from_samples(X)
    coordinates = gm.TangentCoordinates(space).fit_transform(X)
    return coordinates / coordinates.std()


def draw_real_noise(path, rng, n_samples):
    """Draw real samples without replacement, so at most as many as the file has."""
    return rng.choice(load_tangent_coordinates(path), n_samples, replace=False)


SIMULATED_NOISES = {
    "Gaussian": draw_gaussian_noise,
    "Student": draw_student_noise,
    "exponential": draw_exponential_noise,
}
REAL_NOISE_FILES = {
    "hippocampi": "hippocampus-sreps/hippocampus.npz",
    "EEG": "erp-covariances/ERP.npz",
}


def get_noise(name, data_directory):
    if name in SIMULATED_NOISES:
        return SIMULATED_NOISES[name]
    return partial(draw_real_noise, data_directory / REAL_NOISE_FILES[name])


class Study(NamedTuple):
    """Simulated samples of classes 0 and 1, with what is true of their population."""

    X: np.ndarray
    y: np.ndarray
    #: The design's ``covariates``, ``groups`` and ``subjects``, by keyword.
    arguments: dict
    #: The mean of class 1 minus that of class 0, shape=[n_coordinates].
    true_difference: np.ndarray
    #: Further subjects from the same population, with one scan each and no
    #: ``subjects``. It is None unless they are requested.
    new: Study | None = None


@dataclass(frozen=True, kw_only=True)
class Design:
    """A design with two classes, whose nuisance variables are related to the class."""

    class_sizes: tuple[int, int] = (16, 24)
    #: The standard deviation of class 0 over that of class 1.
    std_ratio: float = 1.5
    #: The fraction of the coordinates, from the first, that has that ratio.
    scaled_fraction: float = 1.0
    #: The fraction of the entries of class 1 that the column's mean replaces.
    imputed_fraction: float = 0.0
    #: Age, which differs between the classes and has an effect, and sex.
    has_covariates: bool = False
    #: Three unbalanced sites, each with its own offset and standard deviation.
    has_sites: bool = False
    #: Two or three scans of each subject in class 0, and one or two in class 1.
    has_repeats: bool = False
    #: Each subject is measured once in each class.
    is_paired: bool = False

    def simulate(self, noise, rng, *, shift=0.0, n_new=0, are_sites_new=False):
        """Simulate a `Study`.

        Class 1 is moved by `shift`, one number or one for each coordinate, with random
        signs. `n_new` further subjects of each class go in ``Study.new``. If
        `are_sites_new`, they come from three sites that the study does not have.
        """
        new_sizes = (n_new, n_new)
        y = np.repeat([0, 1, 0, 1], [*self.class_sizes, *new_sizes])
        is_new = np.arange(len(y)) >= sum(self.class_sizes)
        X = noise(rng, len(y))
        n_coordinates = X.shape[1]
        X[y == 0, : int(self.scaled_fraction * n_coordinates)] *= self.std_ratio
        if self.imputed_fraction:
            is_imputed = (rng.random(X.shape) < self.imputed_fraction) & (y == 1)[
                :, None
            ]
            X = np.where(is_imputed, X.mean(axis=0, where=~is_imputed), X)

        arguments = {}
        if self.has_sites:
            sites = np.concatenate(
                [_assign_sites(self.class_sizes), _assign_sites(new_sizes)]
            )
            X *= 1 + sites[:, None] / 4
            sites += 3 * (is_new & are_sites_new)
            X += rng.normal(size=(6, n_coordinates))[sites]
            arguments["groups"] = sites
        if self.has_covariates:
            ages = rng.normal(60 - AGE_GAP_YEARS * y, 8)
            X += np.outer(ages - 56, rng.normal(0, AGE_SLOPE_STD, n_coordinates))
            sexes = rng.permutation(np.resize(["F", "M"], len(y)))
            arguments["covariates"] = {"age": ages, "sex": sexes}
        true_difference = shift * rng.choice([-1.0, 1.0], n_coordinates)
        X[y == 1] += true_difference
        population = Study(X, y, arguments, true_difference)

        study = _select_samples(population, np.flatnonzero(~is_new))
        if self.is_paired:
            study = _add_pair_effects(study, noise, rng)
        if self.has_repeats:
            scan_counts = rng.integers(1, 3, len(study.y)) + (study.y == 0)
            study = _repeat_scans(study, scan_counts, noise, rng)
        if not n_new:
            return study
        new = _select_samples(population, np.flatnonzero(is_new))
        if self.has_repeats:
            new = new._replace(X=new.X + SCAN_STD * noise(rng, len(new.y)))
        return study._replace(new=new)


def _assign_sites(class_sizes):
    """Assign the samples of each class to sites, in the stated proportions."""
    site_limits = SITE_PROBABILITIES.cumsum(axis=1)
    return np.concatenate(
        [
            np.searchsorted(limits, (np.arange(size) + 0.5) / max(size, 1))
            for limits, size in zip(site_limits, class_sizes, strict=True)
        ]
    )


def _select_samples(study, indices):
    def select_rows(values):
        if isinstance(values, dict):
            return {name: select_rows(column) for name, column in values.items()}
        return values[indices]

    return study._replace(
        X=study.X[indices], y=study.y[indices], arguments=select_rows(study.arguments)
    )


def _add_pair_effects(study, noise, rng):
    n_subjects = len(study.y) // 2
    subjects = np.tile(np.arange(n_subjects), 2)
    return study._replace(
        X=study.X + PAIR_STD * noise(rng, n_subjects)[subjects],
        arguments=study.arguments | {"subjects": subjects},
    )


def _repeat_scans(study, scan_counts, noise, rng):
    subjects = np.repeat(np.arange(len(study.y)), scan_counts)
    scans = _select_samples(study, subjects)
    return scans._replace(
        X=scans.X + SCAN_STD * noise(rng, len(subjects)),
        arguments=scans.arguments | {"subjects": subjects},
    )


#: The five designs in which every number is measured.
STANDARD_DESIGNS = {
    "No design": Design(),
    "Covariates": Design(has_covariates=True),
    "Sites": Design(has_sites=True),
    "Repeated scans": Design(has_repeats=True),
    "All three": Design(has_covariates=True, has_sites=True, has_repeats=True),
}

_UNBALANCED = Design(class_sizes=(10, 30))
#: Designs in which tests of means are known to fail.
DIFFICULT_DESIGNS = {
    "10 and 30, equal standard deviations": replace(_UNBALANCED, std_ratio=1),
    "10 and 30, standard deviations 1.5 : 1": _UNBALANCED,
    "20 and 20, standard deviations 2 : 1": Design(class_sizes=(20, 20), std_ratio=2),
    "10 and 30, 2 : 1 in a tenth of the factors": replace(
        _UNBALANCED, std_ratio=2, scaled_fraction=0.1
    ),
    "15% of one class replaced by the mean": Design(
        class_sizes=(15, 15), std_ratio=1, imputed_fraction=0.15
    ),
    "12 subjects before and after, 1.5 : 1": Design(
        class_sizes=(12, 12), is_paired=True
    ),
    "3 and 30, standard deviations 2 : 1": Design(class_sizes=(3, 30), std_ratio=2),
    "5 and 50, standard deviations 2 : 1": Design(class_sizes=(5, 50), std_ratio=2),
}
