"""Each request is a generator. Tables are NumPy arrays, padded with -1. Results come a step late.

Prompts share the budget evenly. A request that lacks a block pauses, and only when nobody can go
on is one preempted: the oldest.
"""
import numpy as np


class Job:
    def __init__(self, request, settings):
        self.request, self.text, self.at = request, np.array(request.prompt), 0
        self.table = np.full(settings.num_blocks, -1)
        self.life = self.live()
        next(self.life)

    def live(self):
        made = []
        while not self.request.ends_with(made):
            made.append((yield None))
            self.text = np.append(self.text, made[-1])
        yield np.array(made)

    @property
    def left(self):
        return len(self.text) - self.at

    @property
    def held(self):
        return int((self.table >= 0).sum())


class Engine:
    sharing = False

    def __init__(self, runner, settings):
        self.runner, self.cfg = runner, settings
        self.queue, self.jobs, self.results = [], [], {}
        self.count = np.zeros(settings.num_blocks, int)
        self.used_at, self.tick, self.content = np.zeros(settings.num_blocks), 0, {}

    def add(self, request):
        self.queue.append(Job(request, self.cfg))

    def enter(self):
        while self.queue and len(self.jobs) < self.cfg.max_num_seqs:
            wanted = sum(self.cfg.blocks_for(len(j.text)) - j.held for j in self.jobs + self.queue[:1])
            if wanted + len(self.jobs) * self.crowded() > (self.count == 0).sum():
                return
            job = self.queue.pop(0)
            self.jobs.append(job)
            by_content = {text: block for block, text in self.content.items()}
            size = self.cfg.block_size
            while job.left > size and job.text[:job.at + size].tobytes() in by_content:
                block = job.table[job.held] = by_content[job.text[:job.at + size].tobytes()]
                self.count[block] += 1
                job.at += size

    def crowded(self):
        return len(self.queue[0].text) > len(self.queue[0].request.prompt)

    def shares(self):
        share = {job: 1 for job in self.jobs}
        spare = self.cfg.max_num_batched_tokens - len(share)
        hungry = sorted(self.jobs, key=lambda job: job.left)
        for n, job in enumerate(hungry):
            more = min(job.left - 1, spare // (len(hungry) - n))
            share[job] += more
            spare -= more
        return share

    def fit(self, job, n):
        lacking = self.cfg.blocks_for(job.at + n) - job.held
        free = sorted(np.flatnonzero(self.count == 0), key=lambda block: self.used_at[block])
        if lacking > len(free):
            return False
        for block in free[:lacking]:
            job.table[job.held], self.count[block] = block, 1
            self.content.pop(block, None)
        return True

    def leave(self, job):
        self.jobs.remove(job)
        self.count[job.table[:job.held]] -= 1
        self.used_at[job.table[:job.held]] = self.tick
        job.table[:], job.at = -1, 0

    def step(self):
        results, self.results = self.results, {}
        self.tick += 1
        self.enter()
        work = [(job, n) for job, n in self.shares().items() if n and self.fit(job, n)]
        if not work:
            if self.jobs:
                self.queue.append(self.jobs[0])
                self.leave(self.jobs[0])
            return results
        tokens = self.runner.run([(j.request.id, j.text[j.at:j.at + n], j.at, j.table) for j, n in work])
        for (job, n), token in zip(work, tokens):
            job.at += n
            for i in range(job.at // self.cfg.block_size * self.sharing):
                self.content[job.table[i]] = job.text[:(i + 1) * self.cfg.block_size].tobytes()
            if not job.left and (made := job.life.send(token)) is not None:
                self.results[job.request.id] = made
                self.leave(job)
        return results
