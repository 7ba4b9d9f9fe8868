import json

out = [r["output_tokens"] for r in json.load(open("/opt/fixtures/llms/requests.json"))]


def lanes(n):
    load = [0] * n
    for o in out:
        load[load.index(min(load))] += o
    return load


static = sum(max(out[i:i + 16]) for i in range(0, len(out), 16))
print("| method     | slots | used | iterations |  tok/s | gain |")
print("|------------|-------|------|------------|--------|------|")
for name, n, steps in ("static", 16, static), ("continuous", 16, max(lanes(16))), ("continuous", 32, max(lanes(32))):
    used = sum(x > 0 for x in lanes(n))
    print(f"| {name:10} | {n:5} | {used:4} | {steps:10,} | {sum(out) / steps * 125:6,.0f} | {static / steps:4.2f} |")
