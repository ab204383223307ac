"""Resolve the ``reference`` argument of the readers of populations."""

from typing import Any


def resolve_reference[Population](
    reference: Any, mask: Any, population_class: type[Population]
) -> Population | None:
    """Return the population of `reference`, which is one, a study of one, or None.

    This layer does not import the studies, so it uses their ``population`` attribute.
    """
    if reference is None:
        return None
    if mask is not None:
        raise ValueError("Pass mask or reference, which has a mask, not both.")
    population = getattr(reference, "population", reference)
    if isinstance(population, population_class):
        return population
    actual = f"a {type(reference).__name__}"
    if population is not reference:
        actual += " of other data"
    raise ValueError(
        f"reference must be a {population_class.__name__}, or a study of one; got "
        f"{actual}."
    )
