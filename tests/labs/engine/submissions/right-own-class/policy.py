"""Step 8: short steps while anyone decodes. Prompts that are already too late go last."""

import clock
from scheduler import Scheduler


class PolicyEngine(Scheduler):
    chunks = True
    preempts = True

    def budget(self):
        if any(job.reply for job in self.active):
            return min(super().budget(), int((clock.TPOT_MS - clock.STEP_MS) / clock.TOKEN_MS))
        return min(super().budget(), 96)

    def rank(self, job):
        soonest = self.runner.now_ms + clock.STEP_MS + clock.TOKEN_MS * job.todo()
        return (soonest > job.request.arrival_ms + clock.TTFT_MS, job.todo())
