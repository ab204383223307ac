"""Assertions and accessors for the tests of figures."""

from itertools import combinations


def get_strings(text_artists):
    return [text_artist.get_text() for text_artist in text_artists]


def assert_boxes_disjoint(boxes):
    overlapping_pairs = [
        (first_box, second_box)
        for first_box, second_box in combinations(boxes, 2)
        if first_box.overlaps(second_box)
    ]
    assert overlapping_pairs == []


def assert_texts_disjoint(text_artists):
    assert_boxes_disjoint([artist.get_window_extent() for artist in text_artists])


def assert_axes_disjoint(axes):
    """Assert that no two axes overlap, including their labels and colour bars."""
    assert_boxes_disjoint([ax.get_tightbbox() for ax in axes])
