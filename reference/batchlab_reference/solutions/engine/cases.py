"""Traffic to look at: the examples of `engine`, and the complaints of `repair`.

Each list starts with its smallest case and ends with its largest. traffic.py has what is judged.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from batchlab_reference.engine.request import Request, Settings
from batchlab_reference.solutions.engine.rules import Draw

VOCAB = 96
STATIC_BATCH = 16
_LATER_MS = 1e6
"""By then, everything earlier has ended."""


class Case(NamedTuple):
    title: str
    settings: Settings
    requests: list[Request]
    measured: str = ""
    """For heavy traffic, the bound that it is made for: steps, waste, prefill or targets."""

    def limits(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings._asdict().items())

    def as_json(self) -> dict[str, Any]:
        requests = [request._asdict() for request in self.requests]
        given = {"title": self.title, "settings": self.settings._asdict(), "requests": requests}
        return given | ({"measured": self.measured} if self.measured else {})

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> "Case":
        requests = [Request(**one) for one in given["requests"]]
        settings = Settings(**given["settings"])
        return cls(given["title"], settings, requests, given.get("measured", ""))


def model_shape(draw: Draw) -> dict[str, int]:
    """The fields of a `Config`."""
    heads, kv_heads = draw.pick(((4, 2), (6, 2), (6, 3)))
    sizes = {"vocab": VOCAB, "width": draw.pick((24, 32)), "layers": 2, "head_dim": 8}
    return sizes | {"heads": heads, "kv_heads": kv_heads}


def batching(draw: Draw) -> list[Case]:
    def short() -> Request:
        stops = tuple(sorted(draw.shuffled(range(VOCAB))[:12]))
        return Request(0, _tokens(draw, 2, 12), draw.whole(1, 7), stops)

    def case(title: str, places: int, requests: list[Request]) -> Case:
        """The pool holds the longest requests that can run at once, and not all of them."""
        needs = sorted(len(r.prompt) + r.max_new_tokens for r in requests)[-places:]
        blocks = sum(-(-tokens // 4) for tokens in needs) + 6
        return _case(title, Settings(blocks, 4, places, 4096), requests)

    many = []
    for _ in range(6):
        long = Request(0, _tokens(draw, 2, 12), draw.whole(54, 60))
        many += draw.shuffled([long, *(short() for _ in range(STATIC_BATCH - 1))])
    late = [
        Request(0, _tokens(draw, 2, 7), new, (), at)
        for new, at in ((9, 0), (1, 0), (3, 0), (4, 20), (2, 45))
    ]
    return [
        case("one request", 1, [Request(0, _tokens(draw, 3), 4)]),
        case("five requests for two places", 2, late),
        case("96 requests for 16 places", STATIC_BATCH, many),
    ]


def chunked(draw: Draw) -> list[Case]:
    pair = [Request(0, _tokens(draw, 2), 9), Request(0, _tokens(draw, 29), 2, (), 10)]
    many = [
        Request(0, _tokens(draw, *((70, 110) if n % 3 == 1 else (2, 20))), draw.whole(6, 14))
        for n in range(15)
    ]
    return [
        _case("a prompt of 11 tokens", Settings(16, 4, 2, 8), [Request(0, _tokens(draw, 11), 3)]),
        _case("a long prompt beside a decode", Settings(24, 4, 2, 8), pair),
        _case("15 requests, some long", Settings(256, 8, 6, 32), _spaced(many, 12)),
    ]


def preemption(draw: Draw) -> list[Case]:
    pair = [Request(0, _tokens(draw, 5), 26), Request(0, _tokens(draw, 3), 27)]
    many = [Request(0, _tokens(draw, 5, 14), draw.whole(28, 48)) for _ in range(12)]
    # In an exam, to start both would leave no reserve.
    halves = [Request(0, _tokens(draw, 17, 18), 2) for _ in range(2)]
    return [
        _ending_full(draw, "two requests that outgrow the pool", Settings(10, 4, 2, 16), pair),
        _case("two prompts that fill the pool", Settings(10, 4, 2, 40), halves),
        _ending_full(draw, "12 requests that outgrow the pool", Settings(32, 4, 8, 32), many),
    ]


def prefix(draw: Draw) -> list[Case]:
    def in_turn(title: str, *prompts: list[int]) -> Case:
        requests = [Request(0, prompt, 3) for prompt in prompts]
        return _case(title, Settings(40, 4, 4, 64), _spaced(requests, 1000))

    a, b, c, d = (_tokens(draw, 12) for _ in range(4))
    e, tail = d[:4], _tokens(draw, 2)
    outlived = [
        Request(0, a + tail, 10),
        Request(0, a + b[:2], 1, (), 20),
        Request(0, _tokens(draw, 30), 2, (), 45),
    ]
    families = [_tokens(draw, 13, 22) for _ in range(4)]
    crowd = [
        Request(0, draw.pick(families) + _tokens(draw, 1, 4), draw.whole(3, 18)) for _ in range(24)
    ]
    system = _tokens(draw, 96)
    chats = [Request(0, system + _tokens(draw, 2, 6), draw.whole(2, 4)) for _ in range(32)]
    # The first comes alone, and the others in two crowds. Nobody runs between the three.
    chats = [chat._replace(arrival_ms=5000 * -(-n // 16)) for n, chat in enumerate(chats)]
    return [
        in_turn("prompts that begin alike", a + tail, a + b[:3], a[:4] + d[:3]),
        in_turn("the same prompt again", a, a, b + tail, b + tail),
        in_turn("the same blocks after different ones", a + b + tail, c + e + tail, a + e + tail),
        in_turn("a prompt whose blocks have been reused", a + tail, _tokens(draw, 157), a + tail),
        _case("a shared block whose first user ends", Settings(10, 4, 4, 64), outlived),
        _ending_full(draw, "four beginnings in a small pool", Settings(22, 4, 4, 32), crowd, 25),
        _case("32 requests with one system prompt", Settings(128, 8, 8, 64), chats),
    ]


def bursts(draw: Draw) -> list[Case]:
    requests, now = [], 0
    for _ in range(5):
        sizes = [(180, 240)] * 2 + [(6, 20)] * 13
        # The long prompts come early in a burst, where they are most in the way.
        for size in draw.shuffled(sizes[:5]) + sizes[5:]:
            now += draw.whole(0, 8)
            requests.append(Request(0, _tokens(draw, *size), draw.whole(6, 14), (), now))
        now += draw.whole(300, 450)
    return [_case("five bursts of 15 requests", Settings(256, 16, 24, 256), requests)]


BY_STEP = {3: batching, 4: chunked, 5: preemption, 6: prefix, 8: bursts}


def _tokens(draw: Draw, least: int, most: int = 0) -> list[int]:
    return [draw.whole(0, VOCAB - 1) for _ in range(draw.whole(least, most or least))]


def _spaced(requests: list[Request], gap_ms: int) -> list[Request]:
    return [request._replace(arrival_ms=n * gap_ms) for n, request in enumerate(requests)]


def _ending_full(
    draw: Draw, title: str, settings: Settings, requests: list[Request], gap_ms: int = 0
) -> Case:
    """A last request needs every block, so a block that has leaked shows from outside."""
    room = settings.num_blocks * settings.block_size
    last = Request(0, _tokens(draw, room - 3), 3, (), _LATER_MS)
    return _case(title, settings, [*_spaced(requests, gap_ms), last])


def _case(title: str, settings: Settings, requests: Iterable[Request]) -> Case:
    return Case(title, settings, [request._replace(id=n) for n, request in enumerate(requests)])
