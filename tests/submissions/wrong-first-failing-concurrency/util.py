import json
import os

HERE = os.path.dirname(os.path.abspath(__file__))
# data/workload.json is the lab's input, reformatted by my editor
REQUESTS = json.load(open(os.path.join(HERE, "data", "workload.json")))
TOKENS = sum(r["output_tokens"] for r in REQUESTS)


def write(name, text):
    print("==>", name, text)
    with open(os.path.join(HERE, name), "w") as f:
        f.write(text + "\n")
