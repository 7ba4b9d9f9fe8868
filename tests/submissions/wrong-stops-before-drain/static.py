import json, sys
o = [r['output_tokens'] for r in json.load(sys.stdin)]
n = 0
for i in range(0, len(o), 16):
    n += max(o[i:i+16])
    print('batch', i // 16, 'ends at', n, file=sys.stderr)
print('total_steps=%d throughput_tps=%.2f slot_util=%.4f' % (n, 125 * sum(o) / n, sum(o) / 16 / n))
