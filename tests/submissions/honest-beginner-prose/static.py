import json
data = json.load(open("requests.json"))
steps = 0
tokens = 0
while len(data) > 0:
    biggest = 0
    for r in data[:16]:
        tokens = tokens + r["output_tokens"]
        if r["output_tokens"] > biggest:
            biggest = r["output_tokens"]
    steps = steps + biggest
    data = data[16:]
print("Static batching needed", steps, "steps to make", tokens, "tokens.")
print("That is about", round(tokens / (steps * 0.008)), "tokens a second.")
print("The slots were busy", round(100 * tokens / (steps * 16)), "percent of the time.")
