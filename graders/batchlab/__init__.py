"""Assessment and grading for LLM serving.

The public interface is the `batchlab` command, the options of `pytest checks/`, and the file
formats in docs/formats.md. The Python modules are internal.
"""
