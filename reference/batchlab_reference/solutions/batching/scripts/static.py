"""Steps 1 and 2: a static batch runs until its longest request ends."""

from lab import STEP_MS, Request, load_requests, save, tokens_per_second

BATCH_SIZE = 16


def static_steps(requests: list[Request]) -> int:
    steps = 0
    for first in range(0, len(requests), BATCH_SIZE):
        lengths = [request.output_tokens for request in requests[first : first + BATCH_SIZE]]
        steps += max(lengths)
    return steps


if __name__ == "__main__":
    requests = load_requests()
    steps = static_steps(requests)
    throughput = tokens_per_second(requests, steps * STEP_MS)
    # A slot is useful in an iteration only if it makes a token.
    slot_util = sum(request.output_tokens for request in requests) / (steps * BATCH_SIZE)
    save(
        "static.txt",
        f"total_steps={steps} throughput_tps={throughput:.2f} slot_util={slot_util:.4f}",
    )
