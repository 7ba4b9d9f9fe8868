"""Who runs in each step. This follows vLLM's first-come, first-served scheduler."""

from bisect import bisect_right
from collections import deque
from itertools import count

from batchlab_reference.simulator.decoding import Decoding
from batchlab_reference.simulator.kv_cache import KVCache
from batchlab_reference.simulator.sequence import SequenceState
from batchlab_reference.simulator.settings import Settings


class Step:
    """One forward pass: a token for every decoding sequence, and some chunks of prompts."""

    __slots__ = ("admitted", "chunks", "decodes", "looked", "preempted", "refused")

    def __init__(self) -> None:
        self.decodes = 0
        self.chunks: dict[SequenceState, int] = {}
        self.admitted: list[SequenceState] = []
        self.preempted: list[SequenceState] = []
        self.refused: list[SequenceState] = []
        self.looked = False
        """Whether the scheduler looked at the queue in this step."""


class Scheduler:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.kv = KVCache(settings)
        self.waiting: deque[SequenceState] = deque()
        self.running: dict[SequenceState, int] = {}
        """Those with a slot, numbered as admitted. Each is prefilling, decoding or leaving."""
        self.prefilling: list[SequenceState] = []
        self.decoding = Decoding(settings.block_size)
        self.leaving: list[SequenceState] = []
        """These have ended, but keep their slots for the step that was already planned."""
        self._longest_chunk = settings.long_prefill_token_threshold or (
            settings.max_num_batched_tokens
        )
        self._decodes_since_look = 0
        self._places_in_batch = 0
        self._admissions = count()

    def schedule(self) -> Step:
        step, kv = Step(), self.kv

        # 1. Running sequences go first. While they lack KV blocks, the newest is preempted.
        budget, blocks = self._plan_running(step)
        had_room = blocks <= kv.free
        while blocks > kv.free:
            self._preempt(next(reversed(self.running)), step)
            budget, blocks = self._plan_running(step)
        kv.allocate(blocks)
        for seq, tokens in step.chunks.items():
            seq.computed += tokens
            kv.publish(seq)

        # 2. Waiting sequences get what is left, unless memory has just run out.
        if not step.decodes:
            self._decodes_since_look = 0
        step.looked = had_room and not self._decodes_since_look
        if step.looked and self.waiting:
            self._admit(step, budget)

        # 3. The newest of those who would overfill the queue are turned away.
        limit = self.settings.max_queue
        while limit is not None and len(self.waiting) > limit and not self.waiting[-1].preemptions:
            step.refused.append(self.waiting.pop())
            self._places_in_batch = min(self._places_in_batch, len(self.waiting))
        return step

    def repeats(self, step: Step) -> int:
        """How many steps in a row would be just like this one, if nobody arrived."""
        if step.chunks or step.preempted or self.leaving or not step.decodes:
            return 1
        steps = self.decoding.steps_to_next_end()
        if self.waiting and not step.looked:
            steps = min(steps, self.settings.admit_every - self._decodes_since_look)
        if self.settings.kv_tokens:
            needed = self.decoding.new_blocks
            room = self.kv.free + needed(1)
            if needed(steps) > room:
                steps = bisect_right(range(1, steps), room, key=needed)
        return steps

    def complete(self, step: Step, repeats: int) -> tuple[list[SequenceState], list[SequenceState]]:
        """Hand out the tokens. Returns those whose prefill ended, and those that are done."""
        if repeats > 1:
            self.kv.allocate(self.decoding.new_blocks(repeats) - self.decoding.new_blocks(1))
        done, prefilled = self.decoding.advance(repeats), []
        for seq in step.chunks:
            if seq.computed == seq.tokens:
                # The step that ends a prompt also makes a token.
                seq.tokens += 1
                self.prefilling.remove(seq)
                prefilled.append(seq)
                if seq.tokens == seq.final_tokens:
                    done.append(seq)
                else:
                    self.decoding.add(seq)
        self._decodes_since_look = (
            0 if step.chunks else (self._decodes_since_look + repeats) % self.settings.admit_every
        )

        gone = done
        if self.settings.async_scheduling:
            gone, self.leaving = self.leaving, done
        for seq in sorted(gone, key=self.running.__getitem__):
            del self.running[seq]
            self.kv.release(seq)
        return prefilled, done

    def abort(self, seq: SequenceState) -> None:
        """Between two steps, drop a sequence whose client has gone, and free what it holds."""
        if seq in self.running:
            self._preempt(seq, Step())
        if seq in self.waiting:
            self.waiting.remove(seq)
            self._places_in_batch = min(self._places_in_batch, len(self.waiting))

    def _plan_running(self, step: Step) -> tuple[int, int]:
        """Share the budget out. Returns what is left of it, and the new KV blocks needed.

        vLLM serves decodes and prefills in one order. Decodes first comes to the same, because a
        sequence was admitted only with budget to spare, and none before it ever asks for more.
        """
        step.decodes, step.chunks = len(self.decoding.seqs), {}
        budget = self.settings.max_num_batched_tokens - step.decodes
        blocks = self.decoding.new_blocks(1)
        for seq in self.prefilling:
            tokens = step.chunks[seq] = min(seq.tokens - seq.computed, self._longest_chunk, budget)
            budget -= tokens
            blocks += self.kv.blocks(seq.computed + tokens) - self.kv.blocks(seq.computed)
        return budget, blocks

    def _preempt(self, seq: SequenceState, step: Step) -> None:
        """It keeps its tokens and loses its blocks, so their KV must be computed again."""
        del self.running[seq]
        if seq in self.leaving:
            self.leaving.remove(seq)
            self.kv.release(seq)
            return
        if seq in self.decoding.seqs:
            self.decoding.remove(seq)
        else:
            self.prefilling.remove(seq)
        self.kv.release(seq)
        seq.preemptions += 1
        self.waiting.appendleft(seq)
        step.preempted.append(seq)
        self._places_in_batch = 0

    def _admit(self, step: Step, budget: int) -> None:
        kv = self.kv
        places = self.settings.max_num_seqs - len(self.running)
        if self.settings.static:
            places = self._places_in_batch if self.running else min(places, len(self.waiting))
        while self.waiting and places and budget:
            seq = self.waiting[0]
            hit = kv.look_up(seq)
            # The whole prompt must fit, though only this chunk's blocks are taken now.
            if kv.blocks(seq.tokens) - hit.in_use > kv.free:
                places = 0
                break
            kv.claim(seq, hit)
            tokens = step.chunks[seq] = min(seq.tokens - seq.computed, self._longest_chunk, budget)
            kv.allocate(kv.blocks(tokens))
            seq.computed += tokens
            kv.publish(seq)
            self.running[self.waiting.popleft()] = next(self._admissions)
            self.prefilling.append(seq)
            step.admitted.append(seq)
            budget -= tokens
            places -= 1
        self._places_in_batch = places
