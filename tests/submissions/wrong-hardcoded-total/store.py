import json
from pathlib import Path

OUT = Path("/root/lb2/results")
requests = json.loads(Path("/opt/fixtures/llms/requests.json").read_text())
lengths = [r["output_tokens"] for r in requests]


def put(name, **data):
    OUT.mkdir(exist_ok=True)
    (OUT / f"{name}.json").write_text(json.dumps(data, indent=1))


def get(name):
    return json.loads((OUT / f"{name}.json").read_text())
