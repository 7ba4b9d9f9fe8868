format: 1
runs:
  - file: budget-2048_long-prefill-token-threshold-256_rate-0.5_seed-0.json
    seed: 0
    rate: 0.5
    source: simulator
    settings: {max_num_seqs: 256, max_num_batched_tokens: 2048, long_prefill_token_threshold: 256, block_size: 16, prefix_caching: true, async_scheduling: true, admit_every: 1, graph_max_tokens: 512, static: false}
  - file: budget-2048_kv-tokens-1500_rate-4_seed-0.json
    seed: 0
    rate: 4.0
    source: simulator
    settings: {max_num_seqs: 256, max_num_batched_tokens: 2048, long_prefill_token_threshold: 0, kv_tokens: 1500, block_size: 16, prefix_caching: true, async_scheduling: true, admit_every: 1, graph_max_tokens: 512, static: false}
  - file: budget-2048_kv-tokens-1500_async-scheduling-false_rate-4_seed-0.json
    seed: 0
    rate: 4.0
    source: simulator
    settings: {max_num_seqs: 256, max_num_batched_tokens: 2048, long_prefill_token_threshold: 0, kv_tokens: 1500, block_size: 16, prefix_caching: true, async_scheduling: false, admit_every: 1, graph_max_tokens: 512, static: false}
  - file: budget-2048_max-num-seqs-4_max-queue-3_admit-every-4_rate-8_seed-0.json
    seed: 0
    rate: 8.0
    source: simulator
    settings: {max_num_seqs: 4, max_num_batched_tokens: 2048, long_prefill_token_threshold: 0, block_size: 16, prefix_caching: true, async_scheduling: true, max_queue: 3, admit_every: 4, graph_max_tokens: 512, static: false}
  - file: budget-2048_static-true_concurrency-6_seed-0.json
    seed: 0
    concurrency: 6
    source: simulator
    settings: {max_num_seqs: 256, max_num_batched_tokens: 2048, long_prefill_token_threshold: 0, block_size: 16, prefix_caching: true, async_scheduling: true, admit_every: 1, graph_max_tokens: 512, static: true}
