"""Assessment and grading for LLM serving.

The public interface is the `batchlab` command, the options of `pytest checks/`, the file
formats in docs/formats.md, and `batchlab.kit`. The other Python modules are internal.
"""
