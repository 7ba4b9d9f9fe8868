"""Whether the process keeps time. When it does not, a client measures this machine's load."""

from batchlab_reference.server.live import Delivery

LATE_MS = 5.0
_MOST_LATE = 0.01


class Punctuality:
    """Counts the steps whose last token went out more than `LATE_MS` after its time."""

    def __init__(self) -> None:
        self.steps = self.late_steps = 0
        self.worst_ms = 0.0

    def __call__(self, delivery: Delivery) -> None:
        if delivery.generations:
            self.steps += 1
            self.late_steps += delivery.late_ms > LATE_MS
            self.worst_ms = max(self.worst_ms, delivery.late_ms)

    def complaint(self) -> str | None:
        """About the steps since the last call."""
        late, steps, worst_ms = self.late_steps, self.steps, self.worst_ms
        self.steps = self.late_steps = 0
        self.worst_ms = 0.0
        if late <= _MOST_LATE * steps:
            return None
        return (
            f"The server cannot keep time: {late:,} of {steps:,} steps were over {LATE_MS:g} ms "
            f"late, by up to {worst_ms:,.0f} ms. What was measured meanwhile may be wrong. "
            "Give it a core of its own, or less load."
        )
