import re
from pathlib import Path

from batchlab import kit

HERE = Path(__file__).parent


def questions(case):
    kib = 2 * case["layers"] * case["kv_heads"] * 128 * 2 / 1024
    keys_only = kit.Trap(kib / 2, "keys-only", "A token has values as well as keys.")
    options = (
        kit.Option("It halves, as each number takes one byte."),
        kit.Option("It stays, as only weights can be quantised.", "weights-only", "KV can be too."),
    )
    words = {
        "weights": kit.Miss("Multiply a token's size by the tokens."),
        "cache": kit.Miss("Compare the two in the same unit.", "mixed-units"),
    }
    return [
        kit.Question(
            "token_kib",
            "Capacity",
            kit.Level.BASE,
            "How many KiB of KV cache does one token take?",
            kit.Figure(kib, kit.Unit.NUMBER, (keys_only,)),
            "Keys and values, for each head of each layer.",
        ),
        kit.Question(
            "fp8",
            "Capacity",
            kit.Level.SENIOR,
            "What does an FP8 cache do to that?",
            kit.Choice(options, right=0),
            "bf16 takes two bytes.",
        ),
        kit.Question(
            "larger",
            "Capacity",
            kit.Level.BASE,
            "Which is larger: 15 GiB of weights, or the cache of 100,000 tokens?",
            kit.Word("cache" if kib * 100_000 > 15 * 2**20 else "weights", words),
            "The weights are fixed, and the cache grows with the load.",
        ),
    ]


def scenario(draw):
    lengths = [draw.whole(100, 900) for _ in range(12)]
    return {"lengths": lengths, "kv_tokens": sum(lengths[: draw.whole(2, 9)]) + draw.pick((0, 50))}


exact_fit = kit.Variation("an exact fit waits", "<=", "<", "off-by-one", "An exact fit does fit.")


def kv_tokens(work):
    found = re.search(rb"KV cache size: (\d[\d,]{0,14}) tokens", work.read("server.log"))
    if not found:
        raise kit.Failed("server.log has no line with the KV cache's size.")
    return int(found[1].replace(b",", b""))


def check_log(work):
    kv_tokens(work)


log_rule = kit.Rule("server.log gives the cache's size", check_log)
claim = kit.Claim(
    "contexts",
    "How many requests of 4,096 tokens fit in your server's cache?",
    "a whole number",
    lambda work: kit.Figure(kv_tokens(work) // 4096, kit.Unit.COUNT),
)

LAB = kit.interview_lab(
    kit.Design(
        name="kv-size",
        title="The size of a KV cache",
        folder=HERE,
        case=dict,
        draw=lambda draw: {"layers": draw.whole(16, 96), "kv_heads": draw.pick((2, 4, 8))},
        evidence=lambda case: "{layers} layers have {kv_heads} KV heads of 128, in bf16.".format(
            **case
        ),
        questions=questions,
        script=HERE / "solution" / "fit.py",
        measure=lambda case: {"server.log": b"GPU KV cache size: 94,135 tokens\n"},
        steps=(
            kit.Asks("One token", ("token_kib",)),
            kit.Builds("How many fit", "fit", scenario, (exact_fit,)),
            kit.Asks("A narrower type", ("fp8", "larger")),
            kit.Measures("Your own server", rules=(log_rule,), claims=(claim,)),
        ),
    )
)
