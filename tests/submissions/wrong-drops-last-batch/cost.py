from lab import REQS, TOTAL, emit

p, d = sum(r.prompt_tokens for r in REQS) * 0.05, TOTAL * 8
emit("cost.txt", f"total_prefill_ms={p:.2f} total_decode_ms={d} decode_share={d / (p + d):.4f}")
