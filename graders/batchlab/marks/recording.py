"""Writing decisions into overrides.yaml."""

from batchlab.marks.overrides import record as record
