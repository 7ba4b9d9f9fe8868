"""Tests that need more than the `test` extra skip without it, but fail where CI expects it."""

import os

import pytest


def missing(reason, variable="REQUIRE_PROBE_EXTRAS"):
    if os.environ.get(variable):
        pytest.fail(reason)
    pytest.skip(reason)
