"""What a step costs on the simulated clock, and the latency that a request should get."""

STEP_MS = 8.0
"""Reading the weights, which every step does once."""
TOKEN_MS = 0.25
"""Computing one token, of a prompt or of a decode."""

TTFT_MS = 160.0
"""The target from a request's arrival to its first token."""
TPOT_MS = 24.0
"""The target between two of its tokens."""
