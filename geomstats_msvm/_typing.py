"""Type names shared by the package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# geomstats ships no type information.
type Space = Any
type Seed = int | np.random.Generator | None
