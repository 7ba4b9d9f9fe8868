"""Tells what a file is from its content, and reads it."""

from pathlib import Path

from batchlab_reference.formats.aiperf import read_aiperf
from batchlab_reference.formats.gpu_probe import Probe, read_gpu_probe
from batchlab_reference.formats.guidellm import read_guidellm
from batchlab_reference.formats.nvidia_smi import GpuLog, read_nvidia_smi
from batchlab_reference.formats.results import Benchmark, general_warnings
from batchlab_reference.formats.server_logs import ServerLog, read_server_log
from batchlab_reference.formats.serving_results import read_serving_results, read_summary_tables
from batchlab_reference.formats.source import Source
from batchlab_reference.formats.streaming_logs import StreamingLog, read_streaming_log
from batchlab_reference.formats.traces import Trace, read_trace

Contents = Trace | Benchmark | ServerLog | StreamingLog | GpuLog | Probe

# Each gives None for a file that is not its kind. The surest signs are tried first.
_READERS = (
    read_gpu_probe,
    read_serving_results,
    read_guidellm,
    read_aiperf,
    read_trace,
    read_summary_tables,
    read_server_log,
    read_streaming_log,
    read_nvidia_smi,
)


def read_any(path: Path) -> Contents:
    return read_source(Source.open(path))


def read_source(source: Source) -> Contents:
    for reader in _READERS:
        if (found := reader(source)) is not None:
            for run in found.runs if isinstance(found, Benchmark) else ():
                run.warnings += general_warnings(run)
            return found
    raise source.error(
        "this kind of file is unknown. batchlab reads workloads and Azure, Mooncake and Vidur "
        "traces; results of vLLM, SGLang, GuideLLM and AIPerf; vLLM, SGLang and pulsar "
        "logs; and nvidia-smi's CSV and dmon."
    )
