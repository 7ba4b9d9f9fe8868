import json
a = 0
b = 0
for r in json.load(open("requests.json")):
    a = a + r["prompt_tokens"] * 0.05
    b = b + r["output_tokens"] * 8
print("Reading prompts took", round(a, 1), "ms and writing replies took", b, "ms.")
print("So decode is", round(b / (a + b), 3), "of it.")
