import json


def solve(scenario):
    raise NotImplementedError


with open("scenarios.json") as file:
    print(json.dumps({name: solve(one) for name, one in json.load(file).items()}))
