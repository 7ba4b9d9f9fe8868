from util import *

p = d = 0
for n, r in enumerate(REQUESTS):
    p += r["prompt_tokens"] * 0.05
    d += r["output_tokens"] * 8
    print(f"after request {n}: total_prefill_ms={p:.2f} total_decode_ms={d}")
write("cost.txt", f"total_prefill_ms={p:.2f} total_decode_ms={d} decode_share={d / (p + d):.4f}")
