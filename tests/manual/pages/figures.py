import matplotlib.pyplot as plt
import numpy as np


def compute_radial_displacements(artists):
    """Compute the outward component of each landmark's arrow."""
    (arrows,) = artists["arrows"]
    positions = arrows.get_offsets()
    outward_directions = positions / np.linalg.norm(positions, axis=1, keepdims=True)
    return np.sum(np.column_stack([arrows.U, arrows.V]) * outward_directions, axis=1)


def check_results(namespace):
    assert len(plt.get_fignums()) == 5

    # Landmark 3 moves outwards in both figures. Landmark 6 moves only in the second.
    mean_changes = compute_radial_displacements(namespace["mean_artists"])
    direction_changes = compute_radial_displacements(namespace["direction_artists"])
    assert mean_changes.argmax() == direction_changes.argmax() == 2
    assert abs(mean_changes[5]) < 0.2 * mean_changes[2]
    assert direction_changes[5] < -0.5 * direction_changes[2]

    # The slices pass through both lesions.
    slice_values = np.concatenate(
        [image.get_array().compressed() for image in namespace["slice_images"]]
    )
    assert slice_values.max() > 11
    assert slice_values.min() < -7
