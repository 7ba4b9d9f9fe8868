"""The `diagnosis` lab: a slow server, and no launch script.

The candidate measures `batchlab serve` from outside, and `asks` holds each answer to the settings
that the server really had. A figure may be out by the rubric's `answer` tolerance, which is 10%,
unless a comment here says otherwise.
"""

from batchlab.labs.diagnosis import Diagnosis

LAB = Diagnosis()

# Within half the tolerance.
LAB.add_step(1, "A decode step", LAB.asks("decode_step_ms"))
LAB.add_step(2, "A prompt token", LAB.asks("prompt_token_ms"))
# Exactly.
LAB.add_step(3, "The limit on running requests", LAB.asks("running_limit"))
LAB.add_step(4, "The token budget", LAB.asks("budget_tokens"))
LAB.add_step(5, "The KV pool", LAB.asks("kv_tokens"))
# A TTFT may hold 5 ms more, for the client and the network.
LAB.add_step(6, "The prefix cache", LAB.asks("prefix_caching", "cold_ttft_ms", "warm_ttft_ms"))
LAB.add_step(7, "A burst of clients", LAB.asks("binds", "most_clients"))
# The simulator runs the job with these settings. Nobody is preempted, the p99 ITL is within the
# target, and the throughput is at least 90% of the best.
LAB.add_step(8, "Settings to deploy", LAB.asks("deploy"))
