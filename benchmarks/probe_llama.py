"""The serving probe against a real llama.cpp: its TPOT by both clocks, and what a budget costs.

It writes a sweep of two budgets, three rates and three seeds into a new folder, in about 6 minutes.
It exits 1 if a run's mean TPOT is more than 2% from the server's own.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from batchlab.readers import manifest_folder

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "helpers"))
import llama_server

BUDGETS = (64, 512)
LOAD = "--rates=0.5,0.75,1 --seeds=3 --requests=12 --prompt-tokens=192:448 --output-tokens=16:40"
TARGET = 0.02


def sweep(out):
    for budget in BUDGETS:
        print(f"\nBudget: {budget}", flush=True)
        with llama_server.serving("--batch-size", budget, "--ubatch-size", budget) as url:
            command = [sys.executable, "-m", "batchlab", "probe", "serving", *LOAD.split()]
            command += [f"--url={url}", f"--model={llama_server.MODEL}", f"--out={out}"]
            subprocess.run([*command, f"--setting=max-num-batched-tokens={budget}"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    sweep(out)
    of_runs, of_requests, loads = [], [], []
    for entry in manifest_folder.read(out):
        run = json.loads((out / entry.file).read_bytes())
        theirs = run["batchlab"]["server_tpots_ms"]
        of_runs.append(abs(run["mean_tpot_ms"] / fmean(theirs) - 1))
        of_requests += [
            abs(1000 * sum(gaps) / (tokens - 1) / tpot - 1)
            for gaps, tokens, tpot in zip(run["itls"], run["output_lens"], theirs, strict=True)
        ]
        loads.append(run["batchlab"]["machine"]["load"])
    print(f"\nTPOT against the server's own, at a load average of {min(loads)} to {max(loads)}:")
    for name, gaps in (("runs", of_runs), ("requests", of_requests)):
        within = sum(gap <= TARGET for gap in gaps)
        print(f"{within} of {len(gaps)} {name} within {TARGET:.0%}, the worst by {max(gaps):.2%}")
    sys.exit(max(of_runs) > TARGET)


if __name__ == "__main__":
    main()
