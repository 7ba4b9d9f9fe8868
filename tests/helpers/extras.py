"""Tests that need more than the `test` extra skip without it, but fail where CI expects it."""

import os

import pytest


def missing(reason):
    if os.environ.get("REQUIRE_PROBE_EXTRAS"):
        pytest.fail(reason)
    pytest.skip(reason)
