from store import lengths, put


def simulate(cap, gap_ms=0):
    pending, active = list(enumerate(lengths)), {}
    tick, peak, waits = 0, 0, []
    while pending or active:
        while pending and len(active) < cap and pending[0][0] * gap_ms <= tick * 8:
            i, n = pending.pop(0)
            active[i] = n + 1  # the first iteration is prefill
            waits.append(tick * 8 - i * gap_ms)
        peak = max(peak, len(active))
        active = {i: n - 1 for i, n in active.items() if n > 1}
        tick += 1
    return {"iterations": tick, "peak": peak, "waits": waits}


put("continuous", unlimited=simulate(float("inf")), capped=simulate(32),
    load={rps: simulate(32, 1000 / rps) for rps in (5, 10, 20, 40)})
