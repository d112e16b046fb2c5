"""A feature's score, and what it is ranked by.

Chance alone gives large scores to a feature with many values, such as an id, or with few
rows. So features are ranked by how far they are above chance.
"""

import math
from typing import NamedTuple

from scipy import special


class Score(NamedTuple):
    value: float | None = None
    p_value: float | None = None
    merit: float | None = None
    """How far it is above chance."""


def significance(chi_squared: float, freedom: int) -> float:
    """Return about -log(p), which goes on where p underflows. It is negative below chance."""
    if chi_squared == math.inf:
        return math.inf
    return math.copysign(special.kl_div(freedom / 2, chi_squared / 2), chi_squared - freedom)
