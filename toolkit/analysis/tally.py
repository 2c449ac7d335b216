"""Each question's outcome so far, and the running counts of the rows that they settle."""

import time
from collections import deque

import numpy as np

from toolkit.analysis.memory import Outcome
from toolkit.analysis.plan import Plan


class Tally:
    """One thread writes to it, and any may read. Counts are of rows or groups, not questions."""

    def __init__(self, plan: Plan) -> None:
        asked = plan.slots[plan.slots >= 0]
        self.weights: list[int] = np.bincount(asked, minlength=len(plan.questions)).tolist()
        self.outcomes: list[Outcome | None] = [None] * len(plan.questions)
        self.total, self.skipped = len(plan.slots), len(plan.slots) - len(asked)
        self.done = self.failed = 0
        self.latest: deque[int] = deque(maxlen=100)
        self._samples: deque[tuple[float, int]] = deque(maxlen=3000)

    def settle(self, slot: int, outcome: Outcome) -> None:
        self.outcomes[slot] = outcome
        if outcome.answer is None:
            self.failed += self.weights[slot]
        else:
            self.done += self.weights[slot]
        self.latest.append(slot)
        self._sample()

    def pending(self) -> list[int]:
        return [slot for slot, outcome in enumerate(self.outcomes) if outcome is None]

    def forget_failures(self) -> None:
        self.outcomes = [
            None if outcome and outcome.error else outcome for outcome in self.outcomes
        ]
        self.failed = 0
        self.latest.clear()

    def restart_clock(self) -> None:
        """What came before, such as cache hits or a pause, says nothing of the pace to come."""
        self._samples.clear()
        self._sample()

    def rate(self) -> float:
        """Rows a second, of late."""
        try:
            since, settled = self._samples[0]
        except IndexError:
            return 0.0
        return max(0, self.done + self.failed - settled) / max(time.monotonic() - since, 1e-3)

    def _sample(self) -> None:
        self._samples.append((time.monotonic(), self.done + self.failed))
