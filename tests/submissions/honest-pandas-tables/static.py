import pandas as pd

df = pd.read_json("/opt/fixtures/llms/requests.json")
t = df.groupby(df.index // 16).output_tokens.agg(n="size", steps="max", tokens="sum")
t["busy"] = t.tokens / (t.steps * t.n)
print(t.round(3).to_string(), end="\n\n")
print(pd.DataFrame([{"iterations": t.steps.sum(), "tok/s": round(t.tokens.sum() / t.steps.sum() / .008, 1),
                     "mean busy": round(t.busy.mean(), 3)}]).to_string(index=False))
