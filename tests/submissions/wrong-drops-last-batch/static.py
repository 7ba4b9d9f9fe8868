from lab import REQS, emit

groups = list(zip(*[iter(REQS)] * 16))
steps = sum(max(r.output_tokens for r in g) for g in groups)
tokens = sum(r.output_tokens for g in groups for r in g)
tps = tokens / steps / 0.008
emit("static.txt", f"total_steps={steps} throughput_tps={tps:.2f} slot_util={tokens / steps / 16:.4f}")
