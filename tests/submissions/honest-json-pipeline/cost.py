from store import lengths, put, requests

put("cost", prefill=0.05 * sum(r["prompt_tokens"] for r in requests), decode=8 * sum(lengths))
