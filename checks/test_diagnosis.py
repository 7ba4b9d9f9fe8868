"""The `diagnosis` lab: a slow server, and no launch script.

The candidate measures `batchlab serve` from outside, and `asks` holds each answer to the settings
that the server really had. A figure may be out by the rubric's `answer` tolerance, times the
step's `tolerance_share` if it has one.
"""

from batchlab.labs.diagnosis import Diagnosis

LAB = Diagnosis()

LAB.add_step(1, "A decode step", LAB.asks("decode_step_ms", tolerance_share=0.5))
LAB.add_step(2, "A prompt token", LAB.asks("prompt_token_ms"))
LAB.add_step(3, "The limit on running requests", LAB.asks("running_limit", tolerance_share=0))
LAB.add_step(4, "The token budget", LAB.asks("budget_tokens"))
LAB.add_step(5, "The KV pool", LAB.asks("kv_tokens"))


@LAB.step(6, "The prefix cache")
class TestPrefixCache:
    test_caching = LAB.asks("prefix_caching")
    test_ttfts = LAB.asks("cold_ttft_ms", "warm_ttft_ms", client_ms=5)


LAB.add_step(7, "A burst of clients", LAB.asks("binds", "most_clients"))
# The simulator runs the job with these settings. It must meet the ITL target with no preemption.
LAB.add_step(8, "Settings to deploy", LAB.asks("deploy", share_of_best=0.9))
