"""The reference engine with real weights: its tokens against transformers', and its speed.

    pip install torch transformers
    PYTHONPATH=reference python benchmarks/engine_real_weights.py tokens
    PYTHONPATH=reference python benchmarks/engine_real_weights.py speed

It downloads the model, of about 270 MB. `tokens` exits with 1 if a reply differs beyond a near tie.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from batchlab_reference.engine.batching import Engine
from batchlab_reference.engine.prefix import PrefixEngine
from batchlab_reference.engine.request import Request, Settings
from batchlab_reference.engine.serving import TimedRunner, serve
from batchlab_reference.engine.weights import llama

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEAR_TIE = 1e-3
QUESTIONS = [
    "What is the capital of France?",
    "Explain a KV cache to a child.",
    "Write a Python function that reverses a string.",
    "Why is the sky blue?",
    "Name three prime numbers.",
    "Translate 'good morning' into Spanish.",
    "Write a short poem about rain.",
    "How do I boil an egg?",
    "What is 12 times 12?",
    "Who wrote Hamlet?",
    "Give me a tip for sleeping better.",
    "Summarise this: the train left late, lost more time in the snow, and arrived after midnight.",
    "What does a compiler do?",
    "List the planets in order.",
    "Is a tomato a fruit?",
    "Tell me a story about a lighthouse keeper who is afraid of the dark.",
    "What is the difference between latency and throughput?",
    "Say hello.",
    "How many legs does a spider have?",
    "Correct the grammar: me and him goes to the shop yesterday.",
]


class StaticEngine(Engine):
    """Nobody joins a batch once it has formed. Requests that have ended cost nothing."""

    def schedule(self):
        return {seq: seq.pending for seq in self.running} or super().schedule()


class CountingEngine(PrefixEngine):
    preemptions = cached_tokens = split_prompts = 0

    def preempt(self, seq):
        self.preemptions += 1
        super().preempt(seq)

    def admit(self):
        seq = super().admit()
        self.cached_tokens += seq.computed if seq else 0
        return seq

    def chunk(self, seq, count):
        self.split_prompts += count < seq.pending
        return super().chunk(seq, count)


def compare(model, theirs, prompts, tokenizer):
    stop = tokenizer.eos_token_id
    requests = [Request(id, prompt, 48, (stop,)) for id, prompt in enumerate(prompts)]
    settings = Settings(num_blocks=40, block_size=8, max_num_seqs=8, max_num_batched_tokens=32)
    runner = TimedRunner(model, settings)
    engine = CountingEngine(runner, settings)
    outputs = dict(serve(engine, runner, requests))
    same = ties = 0
    for id, prompt in enumerate(prompts):
        made = theirs.generate(
            torch.tensor([prompt]),
            attention_mask=torch.ones(1, len(prompt)),
            max_new_tokens=48,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        ours, right = outputs[id], made.sequences[0, len(prompt) :].tolist()
        verdict = "same"
        if ours != right:
            at = next(n for n, (a, b) in enumerate(zip(ours, right, strict=False)) if a != b)
            gap = float(made.logits[at].max() - made.logits[at][0, ours[at]])
            verdict, ties = f"differs at token {at} by {gap:.1e}", ties + (gap < NEAR_TIE)
        same += ours == right
        print(f"{id:2} {verdict}: {tokenizer.decode(ours)[:70]!r}")
    print(
        f"{same} of {len(prompts)} replies are the same, and {ties} part at a near tie. "
        f"{sum(map(len, outputs.values()))} tokens in {len(runner.steps)} steps, with "
        f"{engine.split_prompts} chunks that ended inside a prompt, {engine.preemptions} "
        f"preemptions and {engine.cached_tokens} tokens from the prefix cache."
    )
    return same + ties == len(prompts)


def speed(model, prompts):
    """One reply in eight is long, as in a chat. Both engines make exactly the same tokens."""
    lengths = [96 if id % 8 == 0 else 6 + id % 7 for id in range(48)]
    requests = [Request(id, prompts[id % len(prompts)], n) for id, n in enumerate(lengths)]
    settings = Settings(num_blocks=96, block_size=16, max_num_seqs=8, max_num_batched_tokens=2048)
    for name, kind in (("static", StaticEngine), ("continuous", Engine)):
        runner = TimedRunner(model, settings)
        began, cpu = time.perf_counter(), time.process_time()
        tokens = sum(len(output) for _, output in serve(kind(runner, settings), runner, requests))
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        print(
            f"{name:10} {len(runner.steps):4} steps, {tokens} tokens in {seconds:.1f} s "
            f"({cpu:.1f} s of CPU): {tokens / seconds:.1f} tokens a second"
        )
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["tokens", "speed"])
    what = parser.parse_args().what
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    theirs = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    tensors = {name: tensor.numpy() for name, tensor in theirs.state_dict().items()}
    model = llama(json.loads(Path(hf_hub_download(NAME, "config.json")).read_text()), tensors)
    chats = ([{"role": "user", "content": question}] for question in QUESTIONS)
    prompts = [
        tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        for chat in chats
    ]
    return compare(model, theirs, prompts, tokenizer) if what == "tokens" else speed(model, prompts)


if __name__ == "__main__":
    sys.exit(not main())
