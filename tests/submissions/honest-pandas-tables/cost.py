import json

rs = json.load(open("/opt/fixtures/llms/requests.json"))
ms = {"prefill": sum(r["prompt_tokens"] * .05 for r in rs), "decode": sum(r["output_tokens"] * 8 for r in rs)}
print("phase            ms    share")
for phase, v in ms.items():
    print(f"{phase:8}{v:11,.1f}{v / sum(ms.values()):9.2%}")
