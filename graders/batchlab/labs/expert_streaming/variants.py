"""Other students' figures for the eight runs."""

from typing import Any

from batchlab.kit import Draw
from batchlab_reference.solutions.expert_streaming.model import Card, LoggedRun

_LANES = ("off", "off", "on", "off", "off", "on", "on, no stealing", "on, no stealing")
_TOKENS = 64


def draw(chance: Draw) -> dict[str, Any]:
    seconds = [chance.uniform(14, 32) for _ in _LANES]
    for without, with_lane in ((3, 2), (4, 5)):
        change = chance.uniform(-0.45, -0.12) if chance.chance(0.7) else chance.uniform(0.12, 0.4)
        seconds[with_lane] = seconds[without] / (1 + change)
    broken = chance.shuffled([n for n, lane in enumerate(_LANES) if lane != "off"])
    distinct = dict(zip(broken[: chance.whole(1, 3)], (0.88, 0.55, 0.8), strict=False))
    runs = [_run(chance, lane, seconds[n], distinct.get(n, 1)) for n, lane in enumerate(_LANES)]

    fast, slow = chance.pick((((3, 16), (2, 4)), ((4, 8), (3, 4)), ((3, 16), (4, 4))))
    links = chance.shuffled([fast, slow])
    cards = [Card("V100", 32, *links[0]), Card("RTX 3090", 24, *links[1])]
    return {
        "layers": chance.whole(40, 90),
        "experts": chance.pick((128, 256)),
        "active": chance.pick((4, 6, 8)),
        "expert_mb": chance.whole(6, 20),
        "link_gb_per_s": chance.whole(110, 132) / 10,
        "tokens": _TOKENS,
        "cards": [card._asdict() for card in cards],
        "runs": [{k: v for k, v in run._asdict().items() if v is not None} for run in runs],
        "studied_run": chance.pick((3, 6, 7, 8)),
        "lane_pairs": [[4, 3], [5, 6]],
    }


def _run(chance: Draw, lane: str, seconds: float, distinct: float) -> LoggedRun:
    shares = chance.shuffled([0.45, 0.28, 0.17] if lane != "off" else [0.55, 0.35])
    gpu_wait, resolve, *on_cpu = (round(seconds * s * chance.uniform(0.85, 1.1), 2) for s in shares)
    return LoggedRun(
        lane,
        round(seconds, 2),
        gpu_wait,
        resolve,
        round(resolve * chance.uniform(0.05, 0.7), 2),
        chance.whole(50, 88) / 100,
        chance.whole(70, 95) / 100,
        distinct,
        on_cpu[0] if on_cpu else 0,
    )
