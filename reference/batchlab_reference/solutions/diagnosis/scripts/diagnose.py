"""Finds a server's settings from outside, and fills in answers.yaml.

    OPENAI_API_KEY=... python diagnose.py http://127.0.0.1:8000

A busy machine can only make a token late. So each figure is the best or the median of repeats, or
a count that does not depend on the clock.
"""

import asyncio
import json
import os
import re
import sys
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import aiohttp

Send = Callable[[str, int, list[float]], Coroutine[Any, Any, None]]
"""Takes a prompt and max_tokens, and appends the time of each token to the list."""
Started = tuple[list[float], asyncio.Task[None]]

LONG_PROMPT = 16_000
ENDLESS = 8000
PATIENCE = 30
"""A request that has not started after so many steps is waiting."""


def now_ms() -> float:
    return 1000 * asyncio.get_running_loop().time()


def fresh(tokens: int) -> str:
    """A prompt that no cache has seen, since its first word is new."""
    return uuid.uuid4().hex + " the" * (tokens - 1)


async def stream(
    session: aiohttp.ClientSession, prompt: str, max_tokens: int, times: list[float]
) -> None:
    body = {"prompt": prompt, "max_tokens": max_tokens, "stream": True, "ignore_eos": True}
    async with session.post("/v1/completions", json=body, raise_for_status=True) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                times.append(now_ms())


async def steps_pass(witness: list[float], steps: int, unless: Sequence[list[float]] = ()) -> None:
    """Wait for at least so many of a stream's tokens, or until all of `unless` have started.

    Tokens that come together count as one, so a stall of either process makes the wait longer.
    """
    while steps and not (unless and all(unless)):
        seen = len(witness)
        await asyncio.sleep(0.01)
        steps -= len(witness) > seen


class Diagnosis:
    def __init__(self, send: Send) -> None:
        self.send = send
        self.rows = ["experiment,prompt_tokens,figure,value"]

    def note(self, experiment: str, prompt_tokens: int, figure: str, value: float) -> None:
        self.rows.append(f"{experiment},{prompt_tokens},{figure},{round(value, 1):g}")

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[Callable[[str, int], Started]]:
        """Gives a function that starts a request. At the end, all are dropped."""
        tasks = []

        def start(prompt: str, max_tokens: int) -> Started:
            times: list[float] = []
            tasks.append(group.create_task(self.send(prompt, max_tokens, times)))
            return times, tasks[-1]

        async with asyncio.TaskGroup() as group:
            yield start
            for task in tasks:
                task.cancel()
        await asyncio.sleep(1)

    async def ttft_ms(self, experiment: str, prompt: str) -> float:
        times: list[float] = []
        await asyncio.sleep(0.05)
        sent = now_ms()
        await self.send(prompt, 1, times)
        self.note(experiment, len(prompt.split()), "ttft_ms", times[0] - sent)
        return times[0] - sent

    async def decode_step_ms(self) -> float:
        times: list[float] = []
        await self.send(fresh(4), 160, times)
        step_ms = median(late - early for early, late in zip(times, times[80:], strict=False)) / 80
        self.note("one stream", 4, "gap_ms", step_ms)
        return step_ms

    async def token_ms_and_budget(self, decode_ms: float) -> tuple[float, float]:
        """A running stream gets one token from every step, so its gaps are the steps' times."""
        costs, stalls = [], []
        async with self.holding() as start:
            witness = start(fresh(4), ENDLESS)[0]
            await steps_pass(witness, 5)
            for _ in range(7):
                first = len(witness) - 1
                await self.ttft_ms("beside a stream", fresh(LONG_PROMPT))
                last = len(witness)
                await steps_pass(witness, 5)
                gaps = [late - early for early, late in pairwise(witness[first:])]
                costs.append((sum(gaps) - len(gaps) * decode_ms) / LONG_PROMPT)
                # Every chunk of the prompt but its last fills a step.
                stalls += [gap for gap in gaps[: last - first] if gap > 1.8 * decode_ms]
        self.note("beside a stream", LONG_PROMPT, "median_stall_ms", median(stalls))
        return median(costs), 1 + (median(stalls) - decode_ms) / median(costs)

    async def slots(self) -> int:
        """The prompts are so short that neither the pool nor the budget can be the limit."""
        async with self.holding() as start:
            crowd = [start(fresh(1), ENDLESS)[0]]
            while all(crowd) or len(crowd) == 1:
                crowd += [start(fresh(1), ENDLESS)[0] for _ in range(24)]
                await steps_pass(crowd[0], PATIENCE, unless=crowd)
        self.note("a crowd", 1, "running", running := sum(map(bool, crowd)))
        return running

    async def kv_tokens(self, budget: float) -> int:
        """Add long prompts until one has to wait, then ever shorter ones. Nobody finishes."""
        async with self.holding() as start:
            held, size = [(1, start(fresh(1), ENDLESS)[0])], 8192
            while size >= 512:
                times, task = start(fresh(size), ENDLESS)
                await steps_pass(held[0][1], int(size / budget) + PATIENCE, unless=[times])
                if times:
                    held.append((size, times))
                    # What has been generated is in the pool too.
                    total = sum(prompt + len(made) for prompt, made in held)
                    self.note("filling the pool", size, "tokens_held", total)
                else:
                    task.cancel()
                    size //= 2
        return total

    async def burst(self, system: str, chat: dict[str, int], clients: int) -> int:
        """How many get a token within the target. Service is in order, so the rest do no harm."""
        question = chat["question_tokens"]
        await self.ttft_ms("warming up", f"{system} {fresh(question)}")
        async with self.holding() as start:
            crowd, began = [], now_ms()
            for _ in range(clients):
                crowd.append(start(f"{system} {fresh(question)}", chat["output_tokens"])[0])
                # Or the first request would wait in this process until the last had been made.
                await asyncio.sleep(0.001)
            deadline = began + chat["p99_ttft_ms"]
            await asyncio.sleep((deadline - now_ms()) / 1000)
        in_time = sum(times[0] <= deadline for times in crowd if times)
        self.note(f"a burst of {clients}", chat["system_tokens"] + question, "in_time", in_time)
        return in_time

    async def answers(self, chat: dict[str, int], job: dict[str, int]) -> dict[str, str]:
        decode_ms = await self.decode_step_ms()
        token_ms, budget = await self.token_ms_and_budget(decode_ms)
        slots = await self.slots()
        kv_tokens = await self.kv_tokens(budget)

        system, question = fresh(chat["system_tokens"]), chat["question_tokens"]
        whole = chat["system_tokens"] + question
        cold = min([await self.ttft_ms("a new prompt", fresh(whole)) for _ in range(15)])
        prompts = (f"{system} {fresh(question)}" for _ in range(25))
        warm = min([await self.ttft_ms("a known system prompt", one) for one in prompts])
        caching = warm < 0.8 * cold

        own = question if caching else whole
        limits = {
            "slots": slots,
            "kv": (kv_tokens - whole + own) / own,
            "prefill": chat["p99_ttft_ms"] / (own * (token_ms + decode_ms / budget)),
        }
        # A disturbed burst serves fewer. One that falls short of the arithmetic is tried again.
        clients, expected = 0, min(limits.values())
        for _ in range(6):
            clients = max(clients, await self.burst(system, chat, int(1.3 * expected)))
            if clients >= 0.97 * expected:
                break

        # Past either limit the target is missed outright, so both keep a margin for error.
        job_slots = 0.98 * kv_tokens / (job["prompt_tokens"] + job["output_tokens"])
        job_budget = 0.97 * (job["p99_itl_ms"] - decode_ms) / token_ms
        return {
            "decode_step_ms": f"{decode_ms:.2f}",
            "prompt_token_ms": f"{token_ms:.4f}",
            "running_limit": f"{slots}",
            "budget_tokens": f"{budget:.0f}",
            "kv_tokens": f"{kv_tokens}",
            "prefix_caching": "yes" if caching else "no",
            "cold_ttft_ms": f"{cold:.1f}",
            "warm_ttft_ms": f"{warm:.1f}",
            "binds": min(limits, key=limits.__getitem__),
            "most_clients": f"{clients}",
            "deploy": f"max_num_seqs={int(job_slots)}, max_num_batched_tokens={int(job_budget)}",
        }


async def diagnose(session: aiohttp.ClientSession, folder: Path) -> None:
    workloads = json.loads((folder / "workloads.json").read_text())
    diagnosis = Diagnosis(partial(stream, session))
    answers = await diagnosis.answers(workloads["chat"], workloads["job"])
    (folder / "results").mkdir(exist_ok=True)
    (folder / "results" / "measurements.csv").write_text("\n".join([*diagnosis.rows, ""]))
    sheet = (folder / "answers.yaml").read_text()
    for name, answer in answers.items():
        sheet = re.sub(rf"(?m)^{name}:.*", f"{name}: {answer}", sheet)
        print(f"{name}: {answer}")
    (folder / "answers.yaml").write_text(sheet)


async def main(url: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}"}
    # By default aiohttp opens 100 connections at most, and we would measure that limit.
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(url, headers=headers, connector=connector) as session:
        await diagnose(session, Path())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000"))
