from common import O, P

p, d = (P * .05).sum(), (O * 8.).sum()
open("cost.txt", "w").write(f"total_prefill_ms={p:.4e}\ntotal_decode_ms={d:.4e}\ndecode_share={d / (p + d):.4f}\n")
