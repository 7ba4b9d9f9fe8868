"""Closed loop with chunked prefill: at most 512 prompt tokens an iteration."""
from store import lengths, put, requests


def simulate(clients):
    todo, filling, left, ttft, now = requests[::-1], [], [], [], 0
    while todo or filling or left:
        while todo and len(filling) + len(left) < clients:
            r = todo.pop()
            filling.append([r["prompt_tokens"], r["output_tokens"], now])
        n, budget = 1 if filling else min(left), 512
        for f in filling:
            take = min(budget, f[0])
            f[0] -= take
            budget -= take
        now += 8 * n + 0.05 * (512 - budget)
        while filling and not filling[0][0]:
            _, out, sent = filling.pop(0)
            ttft.append(now - sent)
            left.append(out)
        left = [x - n for x in left if x > n]
    return clients, sorted(ttft)[98], sum(lengths) / now * 1000


put("latency", sweep=[simulate(c) for c in range(1, 65)])
