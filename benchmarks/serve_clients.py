"""Do real clients see, through `batchlab serve`, what the simulator gives for the same requests?

    python benchmarks/serve_clients.py probe openai=PYTHON guidellm=PATH aiperf=PATH vllm=PATH

Name any of the clients, each with its program. Three of them load GPT-2's tokenizer. A client's
own record of when it sent each request, and of its lengths, is replayed in the simulator.

$SLOWER stretches the steps and the arrivals by a factor. A client's own delay and a busy machine's
stay as they are, so this tells those from an error of the server.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import yaml
from served import BATCHLAB, served

from batchlab.cli._engine import read_profile
from batchlab_reference.simulator.cost import StepCost
from batchlab_reference.simulator.engine import simulate
from batchlab_reference.simulator.requests import Request
from batchlab_reference.simulator.result import SERVED_MODEL as MODEL
from batchlab_reference.simulator.settings import Settings

SLOWER = float(os.environ.get("SLOWER", 1))
REQUESTS, RATE, PROMPT, OUTPUT = 100 if SLOWER == 1 else 40, 4 / SLOWER, 2000, 64
COST = {key: SLOWER * ms for key, ms in read_profile(None)._asdict().items() if ms}
TOKENIZER = "openai-community/gpt2"

OPENAI = f"""
import asyncio, json, sys, time, openai

async def ask(client, number):
    await asyncio.sleep(number / {RATE})
    messages = [{{"role": "user", "content": f"{{number}}" + " the" * {PROMPT - 1}}}]
    sent = time.perf_counter()
    stream = await client.chat.completions.create(
        model="{MODEL}", messages=messages, max_completion_tokens={OUTPUT}, stream=True
    )
    times = [time.perf_counter() async for _ in stream]
    tpot = (times[-1] - times[0]) / (len(times) - 1)
    return sent, {PROMPT}, len(times), 1000 * (times[0] - sent), 1000 * tpot

async def main():
    client = openai.AsyncOpenAI(base_url=sys.argv[1] + "/v1", api_key="none")
    await ask(client, -1)
    rows = await asyncio.gather(*(ask(client, number) for number in range({REQUESTS})))
    json.dump(rows, open("result.json", "w"))

asyncio.run(main())
"""


class Seen(NamedTuple):
    sent_s: float
    prompt_tokens: int
    output_tokens: int
    ttft_ms: float
    tpot_ms: float


def from_vllm(path: Path) -> list[Seen]:
    run = json.loads(path.read_text())
    columns = (run[key] for key in ("start_times", "input_lens", "output_lens", "ttfts", "itls"))
    return [
        Seen(*first, 1000 * ttft, 1000 * fmean(gaps))
        for *first, ttft, gaps in zip(*columns, strict=True)
    ]


def from_guidellm(path: Path) -> list[Seen]:
    keys = ("request_start_time", "prompt_tokens", "output_tokens")
    keys += ("time_to_first_token_ms", "inter_token_latency_ms")
    requests = json.loads(path.read_text())["benchmarks"][0]["requests"]["successful"]
    return [Seen(*map(request.get, keys)) for request in requests]


def from_aiperf(path: Path) -> list[Seen]:
    keys = ("usage_prompt_tokens", "usage_completion_tokens")
    keys += ("time_to_first_token", "inter_token_latency")
    records = map(json.loads, path.with_name("profile_export.jsonl").read_text().splitlines())
    return [
        Seen(one["metadata"]["request_start_ns"] / 1e9, *(one["metrics"][k]["value"] for k in keys))
        for one in records
    ]


def from_openai(path: Path) -> list[Seen]:
    return [Seen(*row) for row in json.loads(path.read_text())]


# The arguments, the result's file, and its reader.
CLIENTS = {
    "probe": (
        f"probe serving --url URL --model {MODEL} --out . --seeds 1 --rate {RATE} "
        f"--requests {REQUESTS} --prompt-tokens {PROMPT} --output-tokens {OUTPUT}",
        "*.json",
        from_vllm,
    ),
    "openai": ("client.py URL", "result.json", from_openai),
    "guidellm": (
        f"run --backend kind=openai_http,target=URL --profile kind=poisson,rate={RATE} "
        f"--constraint kind=max_requests,count={REQUESTS} --disable-progress "
        f"--tokenizer kind=huggingface_auto,model={TOKENIZER} --output kind=json,path=result.json "
        f"--data kind=synthetic_text,prompt_tokens={PROMPT},output_tokens={OUTPUT}",
        "result.json",
        from_guidellm,
    ),
    "aiperf": (
        f"profile --url URL --model {MODEL} --tokenizer {TOKENIZER} --endpoint-type chat "
        f"--streaming --request-rate {RATE} --request-count {REQUESTS} --isl {PROMPT} "
        f"--osl {OUTPUT} --ui none --no-gpu-telemetry --artifact-dir .",
        "profile_export_aiperf.json",
        from_aiperf,
    ),
    "vllm": (
        f"bench serve --base-url URL --model {MODEL} --tokenizer {TOKENIZER} --dataset-name random "
        f"--num-prompts {REQUESTS} --request-rate {RATE} --random-input-len {PROMPT} "
        f"--random-output-len {OUTPUT} --save-result --save-detailed --result-filename result.json",
        "result.json",
        from_vllm,
    ),
}


def compare(name: str, program: list[str], folder: Path) -> None:
    arguments, result, read = CLIENTS[name]
    (folder / "client.py").write_text(OPENAI)
    (profile := folder / "profile.yaml").write_text(yaml.safe_dump({"format": 1} | COST))
    # The replay does not know which prompts began alike.
    with served(folder / "server.log", "--profile", profile, "--no-prefix-caching") as (url, _):
        command = [*program, *arguments.replace("URL", url).split()]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    seen = read(path := next(folder.glob(result)))

    requests = [Request(one.prompt_tokens, one.output_tokens) for one in seen]
    arrivals = [1000 * (one.sent_s - seen[0].sent_s) for one in seen]
    run = simulate(requests, arrivals, Settings(), StepCost(**COST)).timings.metrics()
    line = f"{name:9}{len(seen):4} requests"
    for metric, simulated in (("ttft_ms", run.ttft_ms.mean), ("tpot_ms", run.tpot_ms.mean)):
        real = fmean(getattr(one, metric) for one in seen)
        line += f"  {metric} {real:.2f} against {simulated:.2f} ({real / simulated - 1:+.1%})"
    late = (folder / "server.log").read_text().count("cannot keep time")
    print(f"{line}  {late} warnings of lateness", flush=True)
    for file in (*[path] * (name != "openai"), folder / "server.log"):
        assert "simulated, not" in subprocess.check_output([*BATCHLAB, "inspect", file], text=True)


if __name__ == "__main__":
    for name, _, program in (argument.partition("=") for argument in sys.argv[1:]):
        with tempfile.TemporaryDirectory() as temporary:
            compare(name, [program] if program else BATCHLAB, Path(temporary))
