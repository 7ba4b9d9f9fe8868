"""The jobs that are past their prompts.

Each gains one token a step, so one clock stands for them all, and a step costs the simulator the
same for any size of batch. A job's own counts are brought up to date when it leaves.
"""

from heapq import heappop, heappush

from batchlab_reference.simulator.job import Job


class Decoding:
    def __init__(self, block_size: int) -> None:
        self.jobs: dict[Job, int] = {}
        """For each job, the clock less its computed tokens."""
        self.context_tokens = 0
        self._clock = 0
        self._block_size = block_size
        # How many jobs start a block at each value of the clock, modulo the block size.
        self._block_starts = [0] * block_size
        self._ends: list[tuple[int, int, Job]] = []
        self._joined = 0

    def add(self, job: Job) -> None:
        origin = self.jobs[job] = self._clock - job.computed
        self.context_tokens += job.computed
        self._block_starts[origin % self._block_size] += 1
        self._joined += 1
        heappush(self._ends, (origin + job.final_tokens - 1, self._joined, job))

    def remove(self, job: Job) -> None:
        origin = self.jobs.pop(job)
        job.computed = self._clock - origin
        job.tokens = job.computed + 1
        self.context_tokens -= job.computed
        self._block_starts[origin % self._block_size] -= 1

    def new_blocks(self, steps: int) -> int:
        """The KV blocks that the next steps will start."""
        first = self._clock % self._block_size
        if steps == 1:
            return self._block_starts[first]
        rounds, rest = divmod(steps, self._block_size)
        return rounds * len(self.jobs) + sum((self._block_starts * 2)[first : first + rest])

    def steps_to_next_end(self) -> int:
        while True:
            end, _, job = self._ends[0]
            if self.jobs.get(job) == end - job.final_tokens + 1:
                return end - self._clock
            heappop(self._ends)  # Left behind by a job that was preempted.

    def advance(self, steps: int) -> list[Job]:
        """Give each job `steps` tokens, and remove those that are then done."""
        self._clock += steps
        self.context_tokens += steps * len(self.jobs)
        done = []
        while self.jobs and not self.steps_to_next_end():
            done.append(heappop(self._ends)[2])
            self.remove(done[-1])
        return done
