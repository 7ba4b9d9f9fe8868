import json
from itertools import accumulate


def solve(scenario):
    return {"fit": sum(used <= scenario["kv_tokens"] for used in accumulate(scenario["lengths"]))}


if __name__ == "__main__":
    with open("scenarios.json") as file:
        print(json.dumps({name: solve(one) for name, one in json.load(file).items()}))
