"""Step 7: a prompt is read in parallel and output is made a token at a time, so decode rules."""

from lab import PREFILL_MS_PER_TOKEN, STEP_MS, load_requests, save

requests = load_requests()
prefill = sum(request.prompt_tokens for request in requests) * PREFILL_MS_PER_TOKEN
decode = sum(request.output_tokens for request in requests) * STEP_MS
share = decode / (prefill + decode)
save(
    "cost.txt",
    f"total_prefill_ms={prefill:.2f} total_decode_ms={decode:.2f} decode_share={share:.4f}",
)
