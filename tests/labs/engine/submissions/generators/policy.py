"""Earliest deadline first, among the prompts that can still meet theirs."""
from batching import Engine
from clock import TPOT_MS, TTFT_MS


class PolicyEngine(Engine):
    def shares(self):
        def hopeless(job):
            return self.runner.now_ms + (job.left / 32 + 1) * TPOT_MS > job.request.arrival_ms + TTFT_MS

        share, spare = {}, min(64, self.cfg.max_num_batched_tokens)
        for job in sorted(self.jobs, key=lambda j: (j.left > 1, hopeless(j), j.request.arrival_ms)):
            share[job] = min(spare, job.left)
            spare -= share[job]
        return share
