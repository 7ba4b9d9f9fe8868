import json, sys
p = d = 0
for r in json.load(sys.stdin):
    p += .05 * r['prompt_tokens']; d += 8 * r['output_tokens']
print('total_prefill_ms=%.2f total_decode_ms=%d decode_share=%.4f' % (p, d, d / (p + d)))
