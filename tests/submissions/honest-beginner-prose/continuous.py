import json
SLOTS = 16  # I changed this to 32 for step 5
data = json.load(open("requests.json"))
slots = [0] * SLOTS
steps = 0
tokens = 0
most = 0
while len(data) > 0 or sum(slots) > 0:
    busy = 0
    for i in range(SLOTS):
        if slots[i] == 0 and len(data) > 0:
            slots[i] = data.pop(0)["output_tokens"]
        if slots[i] > 0:
            slots[i] = slots[i] - 1
            busy = busy + 1
    tokens = tokens + busy
    most = max(most, busy)
    steps = steps + 1
print("Continuous batching makes about", round(tokens / (steps * 0.008)), "tokens a second.")
print("At most", most, "ran together.")
