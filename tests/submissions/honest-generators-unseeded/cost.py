from streams import REQS

p, d = map(sum, zip(*((r["prompt_tokens"] / 20, r["output_tokens"] * 8) for r in REQS)))
with open("cost.txt", "w") as fh:
    fh.write(f"total_prefill_ms={p} total_decode_ms={d} decode_share={d / (p + d)}\n")
