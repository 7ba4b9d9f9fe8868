"""CPU time and peak memory of the whole `batchlab simulate` command, up to a million requests."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (100_000, 1_000_000)
CASES = {
    "Poisson, 10 a second": ["--rate=10"],
    "at once, preempting": ["--kv-tokens=100000"],
}


def write_workload(path: Path, size: int) -> None:
    draw = random.Random(0)
    with path.open("w") as file:
        for index in range(size):
            prompt, output = (1 + int(n * draw.lognormvariate(0, 0.6)) for n in (500, 200))
            row = json.dumps({"prompt_tokens": prompt, "output_tokens": output})
            file.write((",\n" if index else "[") + row)
        file.write("]\n")


def main() -> None:
    print(f"{'':22}{'requests':>10}{'CPU s':>8}{'µs each':>9}{'peak MiB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        workload, out = Path(folder, "workload.json"), Path(folder, "requests.csv")
        for size in SIZES:
            write_workload(workload, size)
            for name, options in CASES.items():
                command = ["-m", "batchlab", "simulate", workload, f"--out={out}", *options]
                child = subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(child.pid, 0)
                assert status == 0
                seconds = usage.ru_utime + usage.ru_stime
                mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
                print(f"{name:22}{size:10,}{seconds:8.1f}{seconds / size * 1e6:9.1f}{mib:10.0f}")


if __name__ == "__main__":
    main()
