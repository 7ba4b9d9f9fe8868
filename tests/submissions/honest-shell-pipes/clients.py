import json, sys, heapq, collections, math
R = json.load(sys.stdin)
for c in range(1, len(R) + 1):
    h, at, pre = [0] * c, [], collections.Counter()
    for r in R:
        at.append(heapq.heapreplace(h, h[0] + r['output_tokens']))
        pre[at[-1]] += .05 * r['prompt_tokens']
    p99 = sorted(8 + pre[k] for k in at)[math.ceil(.99 * len(R)) - 1]
    print(c, round(p99, 2), round(1000 * sum(r['output_tokens'] for r in R) / (8 * max(h) + sum(pre.values())), 2))
