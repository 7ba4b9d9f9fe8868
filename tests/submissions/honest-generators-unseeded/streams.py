import json
from itertools import islice, zip_longest

with open("/opt/fixtures/llms/requests.json") as fh:
    REQS = json.load(fh)


def static(width=16):
    """Yield the number of tokens made in each iteration."""
    it = iter(REQS)
    while batch := list(islice(it, width)):
        for column in zip_longest(*([1] * r["output_tokens"] for r in batch), fillvalue=0):
            yield sum(column)


def continuous(width=16):
    it, live = (r["output_tokens"] for r in REQS), []
    while live := live + list(islice(it, width - len(live))):
        yield len(live)
        live = [n - 1 for n in live if n > 1]


def rate(stream):
    """Tokens per step."""
    made = list(stream)
    return sum(made) / len(made)
