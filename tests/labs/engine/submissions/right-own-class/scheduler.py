"""One scheduler for every step. The steps' files only turn its features on.

The shortest job is admitted first, and the job that has computed least is preempted. Blocks are
published only when their job leaves, and blocks that hold nothing are taken before cached ones.
"""

from request import Chunk


class Job:
    def __init__(self, request):
        self.request = request
        self.reply = []
        self.done = 0
        self.blocks = []

    def text(self):
        return list(self.request.prompt) + self.reply

    def todo(self):
        return len(self.text()) - self.done


class Scheduler:
    chunks = False
    preempts = False
    caches = False

    def __init__(self, runner, settings):
        self.runner = runner
        self.settings = settings
        self.queue = []
        self.active = []
        self.cache = {}

    def add(self, request):
        self.queue.append(Job(request))

    def budget(self):
        return self.settings.max_num_batched_tokens if self.chunks else float("inf")

    def rank(self, job):
        return job.todo()

    def unused(self):
        """Nothing counts a block's users: a block is free if it is in nobody's table."""
        used = {block for job in self.active for block in job.blocks}
        return [block for block in range(self.settings.num_blocks) if block not in used]

    def has_room(self, job):
        if not self.preempts or not self.active:
            return True
        texts = [other.text() for other in self.active]
        blocks = sum(self.settings.blocks_for(len(text)) for text in texts + [job.text()])
        tokens = sum(len(text) for text in texts) + len(job.request.prompt)
        slots = self.settings.num_blocks * self.settings.block_size
        return blocks <= self.settings.num_blocks and tokens <= slots / 2

    def histories(self, tokens):
        size = self.settings.block_size
        return [tuple(tokens[:end]) for end in range(size, len(tokens) + 1, size)]

    def enter(self, job):
        self.queue.remove(job)
        self.active.append(job)
        for history in self.histories(job.text()[:-1]):
            if history not in self.cache:
                break
            job.blocks.append(self.cache[history])
            job.done = len(history)

    def leave(self, job):
        self.active.remove(job)
        if self.caches:
            for history, block in zip(self.histories(job.text()[: job.done]), job.blocks):
                self.cache.setdefault(history, block)
        job.blocks = []
        job.done = 0

    def plan(self):
        for job in sorted(self.queue, key=self.rank):
            if len(self.active) < self.settings.max_num_seqs and self.has_room(job):
                self.enter(job)
        left = self.budget()
        plan = []
        for job in sorted(self.active, key=lambda job: (job.todo() > 1, not job.reply, self.rank(job))):
            count = min(job.todo(), left)
            if count > 0:
                plan.append((job, count))
                left -= count
        return plan

    def give_blocks(self, plan):
        while True:
            wanted = [self.settings.blocks_for(job.done + n) - len(job.blocks) for job, n in plan]
            free = self.unused()
            if sum(wanted) <= len(free):
                break
            victim = min(self.active, key=lambda job: job.done)
            self.leave(victim)
            self.queue.append(victim)
            plan = [(job, n) for job, n in plan if job is not victim]
        # Empty blocks go first, and then those deepest in a history.
        depth = {block: len(history) for history, block in self.cache.items()}
        free.sort(key=lambda block: depth.get(block, float("inf")))
        taken = set()
        for (job, _), count in zip(plan, wanted):
            for _ in range(count):
                job.blocks.append(free.pop())
                taken.add(job.blocks[-1])
        self.cache = {key: block for key, block in self.cache.items() if block not in taken}
        return plan

    def step(self):
        plan = self.give_blocks(self.plan())
        chunks = []
        for job, count in plan:
            tokens = job.text()[job.done :][:count]
            chunks.append(Chunk(job.request.id, tokens, job.done, list(job.blocks)))
        finished = {}
        for (job, count), token in zip(plan, self.runner.run(chunks)):
            job.done += count
            if job.todo() > 0:
                continue
            job.reply.append(token)
            if job.request.ends_with(job.reply):
                finished[job.request.id] = job.reply
                self.leave(job)
        return finished
