from util import *


def run():
    steps = ms = done = 0
    for i in range(0, len(REQUESTS), 16):
        batch = REQUESTS[i:i + 16]
        ms += 0.05 * sum(r["prompt_tokens"] for r in batch)
        for k in range(max(r["output_tokens"] for r in batch)):
            busy = sum(r["output_tokens"] > k for r in batch)
            steps, ms, done = steps + 1, ms + 8, done + busy
            print(f"[t={ms:9.1f}] total_steps={steps} active={busy} slot_util={done / steps / 16:.3f}")
    return steps, TOKENS / ms * 1000


if __name__ == "__main__":
    steps, tps = run()
    write("static.txt", f"total_steps={steps} throughput_tps={tps:.2f} slot_util={TOKENS / steps / 16:.3f}")
