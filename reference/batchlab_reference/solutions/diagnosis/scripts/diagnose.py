"""Finds a server's settings from outside, and fills in answers.yaml.

    OPENAI_API_KEY=... python diagnose.py http://127.0.0.1:8000

A busy machine can only make a token late. So each figure is a minimum or a median of repeats, or a
count that does not depend on the clock.
"""

import asyncio
import json
import os
import re
import sys
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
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

CROWD = 256
LONG_PROMPT = 16_000
ENDLESS = 8000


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
            for _ in range(5):
                await asyncio.sleep(0.3)
                first = max(len(witness) - 1, 0)
                await self.ttft_ms("beside a stream", fresh(LONG_PROMPT))
                await asyncio.sleep(0.3)
                gaps = [late - early for early, late in pairwise(witness[first:])]
                costs.append((sum(gaps) - len(gaps) * decode_ms) / LONG_PROMPT)
                # Every chunk of the prompt but its last fills a step.
                stalls.append(median(gap for gap in gaps if gap > 1.8 * decode_ms))
                self.note("beside a stream", LONG_PROMPT, "median_stall_ms", stalls[-1])
        return median(costs), 1 + (median(stalls) - decode_ms) / median(costs)

    async def slots(self) -> int:
        """The prompts are so short that neither the pool nor the budget can be the limit."""
        async with self.holding() as start:
            crowd = [start(fresh(1), ENDLESS)[0] for _ in range(CROWD)]
            running, before = 0, -1
            while running != before or not running:
                await asyncio.sleep(1)
                before, running = running, sum(map(bool, crowd))
        self.note("a crowd", 1, "running", running)
        return running

    async def kv_tokens(self, ms_per_prompt_token: float) -> int:
        """Add long prompts until one has to wait, then ever shorter ones. Nobody finishes."""
        held, size = [], 8192
        async with self.holding() as start:
            while size >= 512:
                times, task = start(fresh(size), ENDLESS)
                deadline = now_ms() + 1.5 * size * ms_per_prompt_token + 500
                while not times and now_ms() < deadline:
                    await asyncio.sleep(0.02)
                if times:
                    held.append((size, times))
                    # What has been generated is in the pool too.
                    total = sum(prompt + len(made) for prompt, made in held)
                    self.note("filling the pool", size, "tokens_held", total)
                else:
                    task.cancel()
                    size //= 2
        return total

    async def burst(self, system: str, chat: dict[str, int]) -> list[float]:
        """The TTFTs within the target. Service is in order, so one large burst shows them all."""
        await self.ttft_ms("warming up", f"{system} {fresh(chat['question_tokens'])}")
        async with self.holding() as start:
            crowd, began = [], now_ms()
            for _ in range(CROWD):
                prompt = f"{system} {fresh(chat['question_tokens'])}"
                crowd.append(start(prompt, chat["output_tokens"])[0])
                # Or the first request would wait in this process until the last had been made.
                await asyncio.sleep(0.001)
            await asyncio.sleep((began + chat["p99_ttft_ms"] - now_ms()) / 1000)
            ttfts = [times[0] - began for times in crowd if times]
        self.note("a burst", len(prompt.split()), "within_target", len(ttfts))
        return ttfts

    async def answers(self, chat: dict[str, int], job: dict[str, int]) -> dict[str, str]:
        decode_ms = await self.decode_step_ms()
        token_ms, budget = await self.token_ms_and_budget(decode_ms)
        slots = await self.slots()
        kv_tokens = await self.kv_tokens(token_ms + decode_ms / budget)

        system, question = fresh(chat["system_tokens"]), chat["question_tokens"]
        whole = chat["system_tokens"] + question
        cold = min([await self.ttft_ms("a new prompt", fresh(whole)) for _ in range(7)])
        prompts = (f"{system} {fresh(question)}" for _ in range(8))
        warm = min([await self.ttft_ms("a known system prompt", one) for one in prompts])

        ttfts = sorted([await self.burst(system, chat) for _ in range(3)], key=len)[1]
        # Only when prefill is the limit do first tokens keep coming until the time is up.
        binds = "prefill" if max(ttfts) > 0.85 * chat["p99_ttft_ms"] else "kv"

        # Past either limit the target is missed outright, so both keep a margin for error.
        job_slots = 0.98 * kv_tokens / (job["prompt_tokens"] + job["output_tokens"])
        job_budget = 0.97 * (job["p99_itl_ms"] - decode_ms) / token_ms
        return {
            "decode_step_ms": f"{decode_ms:.2f}",
            "prompt_token_ms": f"{token_ms:.4f}",
            "max_num_seqs": f"{slots}",
            "max_num_batched_tokens": f"{budget:.0f}",
            "kv_tokens": f"{kv_tokens}",
            "prefix_caching": "yes" if warm < 0.8 * cold else "no",
            "cold_ttft_ms": f"{cold:.1f}",
            "warm_ttft_ms": f"{warm:.1f}",
            "binds": "slots" if len(ttfts) >= slots else binds,
            "most_clients": f"{len(ttfts)}",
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
