"""Runs beside a student's scripts, where batchlab is hidden: standard library only.

It holds the input and never an expected value, and the grader trusts nothing that it sends back.
It starts once for every replay, so it leaves `typing` to the type checker.
"""

import gc

# The driver makes little garbage. Each script turns the collector on again.
gc.disable()
