"""Each segment against each other one, for the significance letters of a banner table."""

from collections.abc import Hashable

import numpy as np

from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded
from toolkit.counting.gaps import Subject
from toolkit.counting.measures import Measure
from toolkit.counting.significance import Groups
from toolkit.counting.statistics import Flags, Z


def pairwise(
    counter: FieldCounter | Measure, cut: Coded, min_base: float = 30, respondent: Hashable = None
) -> Flags:
    """Test every pair of segments.

    Returns a boolean array, indexed by segment, other segment and value, that is True where the
    first segment is significantly higher.

    As is usual in banner tables, each pair is tested by itself at the 5% level. Segments with a
    base under `min_base`, and codes that the checks show to be unreliable, are not tested.
    """
    subject, figures = Subject(counter, min_base, respondent), counter.by(cut)
    groups = Groups(cut.matrix(counter.size), subject.voices)
    higher = figures.share[:, None] > figures.share[None, :]
    for table in subject.tables:
        higher &= groups.pairwise_test(table, of_numbers=subject.is_number) > Z
    is_large = figures.base.round(6) >= max(min_base, 2)
    return np.asarray(higher & is_large[:, None] & is_large[None, :] & subject.is_reliable)
