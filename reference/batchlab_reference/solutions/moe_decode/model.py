"""The case: a mixture of experts that decodes at full utilisation and a fraction of its power."""

from collections.abc import Mapping
from typing import Any, NamedTuple

# A limit this little above the clients is as good as reached.
_REACHED = 1.05


class Experiment(NamedTuple):
    running_limit: int
    decode_steps: int
    concurrency: int
    tokens_per_s: float


class DecodeCase(NamedTuple):
    seed: int
    server: str
    experts: int
    active: int
    kv_tokens: int
    request_tokens: int
    runs: tuple[Experiment, Experiment, Experiment]
    """Before the change, after it, and after it with more clients."""
    power_w: float
    power_limit_w: float
    plateau_tflops: float
    plateau_share: float
    """Of the dense peak."""
    decode_tflops: tuple[float, float]
    decode_rows: tuple[int, int]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "DecodeCase":
        before, after, busier = (Experiment(**run) for run in values["runs"])
        case = cls._make(values[name] for name in cls._fields)._replace(
            runs=(before, after, busier)
        )
        if before[:2] == after[:2] or before.concurrency != after.concurrency:
            raise ValueError("the second run must change a flag, and keep the concurrency.")
        if busier[:2] != after[:2] or busier.concurrency <= after.concurrency:
            raise ValueError("the third run must be the second with more clients.")
        if case.active > case.experts:
            raise ValueError("active is more than experts.")
        return case

    def tokens_an_expert(self, run: Experiment) -> float:
        """With every slot filled: each request's token goes to `active` of the experts."""
        return run.running_limit * self.active / self.experts

    @property
    def kv_ceiling(self) -> int:
        return self.kv_tokens // self.request_tokens

    @property
    def dense_peak_tflops(self) -> float:
        return self.plateau_tflops / self.plateau_share

    @property
    def credited(self) -> str:
        """Only a flag that changed alone can be credited with the gain."""
        before, after, _ = self.runs
        if before.decode_steps == after.decode_steps:
            return "running-limit"
        return "decode-steps" if before.running_limit == after.running_limit else "neither"

    @property
    def limits_at_the_plateau(self) -> frozenset[str]:
        """Those that were already reached before more clients were added."""
        after = self.runs[1]
        limits = {"kv": self.kv_ceiling, "running": after.running_limit}
        return frozenset(name for name, n in limits.items() if n <= _REACHED * after.concurrency)
