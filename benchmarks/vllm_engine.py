"""vLLM's own engine loop, scheduler and KV cache manager, with a made-up model and clock."""

import json
import tempfile
from collections import deque
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import torch
from vllm.config import CacheConfig, DeviceConfig, ModelConfig, SchedulerConfig, VllmConfig
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.engine.core import EngineCore
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheConfig, KVCacheGroup
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

MAX_MODEL_LEN = 2**15


@cache
def _config() -> VllmConfig:
    init_none_hash(sha256)
    with tempfile.TemporaryDirectory() as folder:
        model = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
        model["max_position_embeddings"] = MAX_MODEL_LEN
        (Path(folder) / "config.json").write_text(json.dumps(model))
        model = ModelConfig(folder, skip_tokenizer_init=True, dtype="float32")
        return VllmConfig(model, device_config=DeviceConfig("cpu"))


def _scheduler(settings, blocks):
    config, size = _config(), settings.block_size
    # Set afterwards, as the CPU platform would overrule them when the whole is built.
    config.scheduler_config = SchedulerConfig(
        MAX_MODEL_LEN,
        False,
        max_num_seqs=settings.max_num_seqs,
        max_num_batched_tokens=settings.max_num_batched_tokens,
        long_prefill_token_threshold=settings.long_prefill_token_threshold,
        async_scheduling=settings.async_scheduling,
    )
    config.cache_config = CacheConfig(size, enable_prefix_caching=settings.prefix_caching)
    # vLLM keeps one block back, as a placeholder.
    config.cache_config.num_gpu_blocks = blocks + 1
    layer = AttentionSpec(block_size=size, num_kv_heads=1, head_size=1, dtype=torch.float32)
    group = KVCacheGroup({"layer": layer}, FullAttentionManager.config(), size)
    memory = KVCacheConfig(blocks + 1, [], [group])
    kind = config.scheduler_config.get_scheduler_cls()
    return kind(config, memory, StructuredOutputManager(config), size)


class Model:
    """Runs steps one after another, and notes each. Waiting for one moves the clock to its end."""

    def __init__(self, scheduler, step_ms):
        self.scheduler, self.step_ms = scheduler, step_ms
        self.clock = self.busy_until = 0
        self.steps = []

    def execute_model(self, plan, non_block):
        requests, tokens = self.scheduler.requests, plan.num_scheduled_tokens
        start = max(self.clock, self.busy_until)
        end = self.busy_until = start + (self.step_ms(sum(tokens.values())) if tokens else 0)
        work = sorted(
            [int(name), requests[name].num_computed_tokens - n, n] for name, n in tokens.items()
        )
        # One whose last token is under way loses nothing, and is not counted by batchlab.
        preempted = sorted(
            int(name)
            for name in plan.preempted_req_ids
            if not self._was_ending(name, requests[name])
        )
        if work or preempted:
            free = self.scheduler.kv_cache_manager.block_pool.get_num_free_blocks()
            self.steps.append([start, work, preempted, free])
        sampled = [[] if requests[name].is_prefill_chunk else [-1 - int(name)] for name in tokens]
        self._sampling = {name for name, new in zip(tokens, sampled, strict=True) if new}
        output = ModelRunnerOutput(list(tokens), sampled_token_ids=sampled)

        def result():
            self.clock = max(self.clock, end)
            return output

        self._future = SimpleNamespace(result=result)
        return self._future

    def sample_tokens(self, grammar, non_block):
        return self._future

    def _was_ending(self, name, request):
        in_flight = request.num_stale_output_tokens and name in self._sampling
        return in_flight and request.num_output_tokens + 1 == request.max_tokens


class Core(EngineCore):
    """vLLM's stepping, without the workers that it would start."""

    def __init__(self, scheduler, model, settings):
        self.scheduler, self.model_executor = scheduler, model
        self.prefill_schedule_interval = settings.prefill_schedule_interval
        self.num_executed_steps, self.deferred_step = 0, None
        self.batch_queue, self.batch_queue_size = deque(), 2
        self.is_mm_encoder_only = self.is_pooling_model = self._pp_admission = False

    def log_error_detail(self, plan):
        return nullcontext()

    def _wait_for_output(self, future):
        return future.result()

    def _nothing(self, *arguments):
        pass

    _untimed_iteration_details = _attach_iteration_details = _nothing
    _process_aborts_queue = _attach_weight_version = _nothing


def run(prompts, outputs, arrivals_ms, settings, step_ms):
    """Each step: its start, its [request, position, tokens], who is preempted, the free blocks."""
    scheduler = _scheduler(settings, settings.kv_tokens // settings.block_size)
    model = Model(scheduler, step_ms)
    core = Core(scheduler, model, settings)
    step = core.step_with_batch_queue if settings.async_scheduling else core.step
    hasher = get_request_block_hasher(settings.block_size, sha256)
    due = deque(sorted(range(len(prompts)), key=arrivals_ms.__getitem__))
    while due or scheduler.has_requests() or core.batch_queue:
        if not scheduler.has_requests() and not core.batch_queue:
            model.clock = max(model.clock, arrivals_ms[due[0]])
        while due and arrivals_ms[due[0]] <= model.clock:
            index = due.popleft()
            wanted = SamplingParams(max_tokens=outputs[index], ignore_eos=True)
            scheduler.add_request(
                Request(str(index), prompts[index], wanted, None, block_hasher=hasher)
            )
        step()
    return model.steps
