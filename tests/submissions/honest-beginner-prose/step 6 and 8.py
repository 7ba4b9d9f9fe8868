import json
data = json.load(open("requests.json"))
which = input("Which step? ")
n = int(input("Rate or clients? "))
running = []
times = []
queued = []
clock = 0
i = 0
while i < len(data) or len(running) > 0:
    length = 8
    if which == "6":
        while i < len(data) and len(running) < 32 and i * 1000 / n <= clock:
            running.append(data[i]["output_tokens"])
            times.append(clock - i * 1000 / n)
            i = i + 1
        queued.append(min(len(data), clock * n // 1000 + 1) - i)
    else:
        first = i
        while i < len(data) and len(running) < n:
            running.append(data[i]["output_tokens"])
            length = length + data[i]["prompt_tokens"] * 0.05
            i = i + 1
        times = times + [length] * (i - first)
    clock = clock + length
    running = [x - 1 for x in running if x > 1]
times.sort()
print("p99", times[98], "queue", sum(queued) / max(1, len(queued)), "tps", sum(r["output_tokens"] for r in data) / clock * 1000)
