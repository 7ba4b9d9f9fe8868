"""What a submission is drawn from: a style, a reading of each step, and perhaps a slip."""

ENGINES = ["loop", "objects", "generators", "heap", "numpy"]
# Scripts that each stand alone, scripts that share a module, or one main.py behind run.sh.
LAYOUTS = ["flat", "module", "main"]
IN_BOTH = ["mean-for-p99", "median-for-p99", "seconds-for-ms", "formula", "stored-answers"]
SWEEPS = ["powers-of-two", "strides", "stops-early", "first-failing", "one-too-few"]
SLIPS = [
    *((5, name) for name in ["wrong-slots", "queued-counted-as-running"]),
    *((6, name) for name in [*IN_BOTH, "wrong-slots", "still-queued-left-out"]),
    (6, "wait-until-finished"),
    *((8, name) for name in [*IN_BOTH, *SWEEPS, "prompts-in-throughput"]),
    *((6, name) for name in ["p90-of-a-long-run", "p95-in-random-order", "a-few-slots-too-many"]),
    *((8, name) for name in ["p95-in-random-order", "p90-of-one-burst", "prefill-too-dear"]),
    (8, "one-too-few-in-turn"),
]
# These slips hide in one reading, so they are drawn with it.
HIDES_IN = {
    "p90-of-a-long-run": {"length": [300, 500, "30s"]},
    "p95-in-random-order": {"order": ["shuffled"]},
    "a-few-slots-too-many": {"order": ["shuffled"], "other_slots": [33, 34, 36]},
    "p90-of-one-burst": {"clients": ["bursts"], "prefill": ["serial"], "one_burst": [True]},
    "one-too-few-in-turn": {"clients": ["closed"], "prefill": ["serial"]},
}
SHARED = ["order", "step_ms", "timing"]
READINGS = {
    5: ["traffic"],
    6: ["queue_slots", "arrivals", "length", "percentile", "queue", "timed_prefill", *SHARED],
    8: ["clients", "prefill", "search", "limit", *SHARED],
}


def draw(rng, slip):
    """Draw a style, the readings, and the constants in which students differ."""
    engine, layout = rng.choice(ENGINES), rng.choice(LAYOUTS)
    prefills = ["shared", "shared", "serial"]
    prefills += ["chunked"] * 2 * (engine in ("loop", "objects"))
    # Every concurrency meets the target under unshared prefill, so none is the first to fail.
    prefills += ["unshared"] * (engine != "objects" and slip != "first-failing")
    searches = ["first-miss"] + ["overall"] * (slip != "first-failing")
    searches += ["binary"] * (slip not in SWEEPS)
    choices = {
        "prints": [False, True],
        "path": ["requests.json"] + ["/opt/fixtures/llms/requests.json"] * (layout == "main"),
        "step_ms": [8] * 7 + [10, 20, 25],
        "timing": ["decode-only"] * 4 + ["per-step", "prefill-timed", "prefill-iteration"],
        "utilisation": ["16-slots", "16-slots", "width", "by-batch"],
        "slots": [16, 16, 16, 32, "len(reqs)"],
        "traffic": ["all-at-once", "all-at-once", "even", "poisson"],
        "arrivals": ["even", "even", "poisson", "poisson", "bursty"],
        "length": ["once", "once", "once", 300, 500, "30s"],
        "percentile": ["nearest", "nearest", "floor-index", "lower", "interpolated"],
        "queue": ["after-admission"] * 15 + ["before-admission", "time-average", "at-arrivals"],
        "timed_prefill": [False] * 5 + [engine not in ("heap", "numpy")],
        "clients": ["closed", "closed", "bursts"],
        "prefill": prefills,
        "search": searches,
        "limit": [32, 64, "all"],
        "raises": [False, True],
        "chunk": [512, 1024, 2048],
        "burst": [4, 5, 8, 10],
        "light_rps": [5, 10, 20],
        "digits": [1, 2, 3],
        "seed": range(100),
        "wrong_slots": [16, 16, 64],
        "stride": [4, 5, 8],
        "early": [8, 10, 12, 16],
        "queue_slots": [32, 32, 32, 16],
        "other_slots": [8, 24, 64],
        "order": ["file"] * 9 + ["shuffled"],
        "one_burst": [False],
        "dear": [1.02, 1.1, 1.2],
    } | HIDES_IN.get(slip, {})
    plan = {key: rng.choice(values) for key, values in choices.items()}
    if plan["prefill"] == "unshared" and plan["limit"] == 64:  # The answer would be arbitrary.
        plan["limit"] = "all"
    return plan | {"engine": engine, "layout": layout}


def is_listed(plan, step):
    """Whether the handout names this reading. The rest are honest models of the student's own."""
    return step != 6 or (plan["queue"] == "after-admission" and not plan["timed_prefill"])
