import json
import os

reqs = json.load(open("/opt/fixtures/llms/requests.json"))
p, d = (sum(r[k] for r in reqs) * ms for k, ms in (("prompt_tokens", 0.05), ("output_tokens", 8)))
os.system(f"echo 'total_prefill_ms={p:.0f} total_decode_ms={d} decode_share={d / (p + d):.2f}' > /root/lb2/cost.txt")
