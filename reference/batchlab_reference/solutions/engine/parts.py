"""The part of the engine that each step of `engine` asks for."""

from typing import NamedTuple


class Part(NamedTuple):
    subject: str
    use: str = "traffic"
    """The harness's function that calls it."""

    @property
    def file(self) -> str:
        return self.subject.partition(".")[0] + ".py"


PARTS = {
    1: Part("attention.KVCache", "cache"),
    2: Part("paged.paged_attention", "paged"),
    3: Part("batching.Engine"),
    4: Part("chunked.ChunkedEngine"),
    5: Part("preemption.PreemptingEngine"),
    6: Part("prefix.PrefixEngine"),
    7: Part("experts.mix", "mixture"),
    8: Part("policy.PolicyEngine"),
}
