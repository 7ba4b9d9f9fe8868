# usage: continuous.py SLOTS [RPS] < requests; prints tps, peak, mean queue, p99 wait
import json, sys, bisect, math
o = [r['output_tokens'] for r in json.load(sys.stdin)]
slots = int(sys.argv[1])
at = [i * 1000 / int(sys.argv[2]) if sys.argv[2:] else 0 for i in range(len(o))]
k = nxt = peak = area = 0
run, w = [], []
while nxt < len(o) or run:
    here = bisect.bisect_right(at, 8 * k)
    while nxt < here and len(run) < slots:
        bisect.insort(run, k + o[nxt]); w.append(8 * k - at[nxt]); nxt += 1
    area += here - nxt; peak = max(peak, len(run)); k += 1
    del run[:bisect.bisect_right(run, k)]
print('%.2f %d %.3f %.0f' % (125 * sum(o) / k, peak, area / k, sorted(w)[math.ceil(.99 * len(w)) - 1]))
