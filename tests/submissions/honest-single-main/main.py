import json
import sys
from collections import deque
from dataclasses import dataclass


@dataclass
class Request:
    prompt_tokens: int
    output_tokens: int
    arrival: float = 0
    wait: float = 0
    ttft: float = 0
    end: int = 0


class Engine:
    def __init__(self, slots, refill=True, rps=None, prefill=0):
        with open("/opt/fixtures/llms/requests.json") as f:
            self.all = [Request(**r) for r in json.load(f)]
        for i, r in enumerate(self.all):
            r.arrival = i * 1000 / rps if rps else 0
        self.steps = self.now = self.peak = 0
        self.tokens = sum(r.output_tokens for r in self.all)
        queue, ends = deque(self.all), []
        while queue or ends:
            new = []
            if refill or not ends:
                while queue and len(ends) < slots and queue[0].arrival <= self.now:
                    new.append(queue.popleft())
                    ends.append(self.steps + new[-1].output_tokens)
            dt = 8 + prefill * sum(r.prompt_tokens for r in new) if new else 8
            for r in new:
                r.wait, r.ttft = self.now - r.arrival, dt
            self.peak = max(self.peak, len(ends))
            self.steps += 1
            self.now += dt
            while self.steps in ends:
                ends.remove(self.steps)
        self.tps = self.tokens / self.now * 1000

    def p99(self, field):
        values = sorted(getattr(r, field) for r in self.all)
        return values[-(-99 * len(values) // 100) - 1]


def save(name, **values):
    with open(f"/root/lb2/{name}.txt", "w") as f:
        print(*(f"{k}={v:g}" for k, v in values.items()), file=f)
    print("wrote", name)


def static():
    e = Engine(16, refill=False)
    save("static", total_steps=e.steps, throughput_tps=e.tps, slot_util=e.tokens / 16 / e.steps)


def continuous():
    a, b = Engine(16, refill=False).tps, Engine(16).tps
    save("compare", static_tps=a, continuous_tps=b, speedup=b / a)


def cost():
    e = Engine(16)
    p, d = sum(r.prompt_tokens for r in e.all) / 20, e.tokens * 8
    save("cost", total_prefill_ms=p, total_decode_ms=d, decode_share=d / (p + d))


def load():
    save("maxseqs", max_num_seqs=32, peak_running=Engine(32).peak)
    with open("/root/lb2/queue.csv", "w") as f:
        print("rps,avg_queue,p99_wait_ms", file=f)
        for rps in 5, 10, 20, 40:
            e = Engine(32, rps=rps)
            print(rps, sum(r.wait // 8 for r in e.all) / e.steps, e.p99("wait"), sep=",", file=f)


def tune():
    lo, hi = 1, 100
    while lo < hi:
        mid = (lo + hi + 1) // 2
        lo, hi = (mid, hi) if Engine(mid, prefill=.05).p99("ttft") <= 200 else (lo, mid - 1)
    save("tune", target_ttft_ms=200, max_concurrency=lo, throughput_at_target=Engine(lo, prefill=.05).tps)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["static", "continuous", "load", "cost", "tune"]:
        globals()[name]()
