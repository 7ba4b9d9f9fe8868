import json
import subprocess


def sim(*jobs):
    return json.loads(subprocess.check_output(["python3", "/root/lb2/tools/sim.py", json.dumps(jobs)]))
