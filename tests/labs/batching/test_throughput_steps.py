"""Steps 1 to 4 of batching: the verdict, the evidence and the named mistake, case by case."""

import pytest

from batchlab.labs.batching.readings import utilisations
from batchlab.labs.batching.results import COMPARE, STATIC
from batchlab_reference.simulator import slots
from staged import OPTIONS, STRICT, crashes, either, judged, outcome, prints, text, typed, writes

USAGE = crashes("static.py", stderr="usage: static.py FILE")


def steps(model):
    return model.static["total_steps"]


def util(model):
    return model.static["slot_util"]


def tps(step_ms=8, count=None, extra_ms=lambda model: 0):
    """The throughput of static batching, or of continuous batching on `count` slots."""
    iterations = (lambda model: model.schedule(count).iterations) if count else steps
    return lambda model: model.throughput(iterations(model), step_ms, extra_ms(model))


def prefill_ms(model):
    return model.prefill_ms


def times(factor, value):
    return lambda model: factor * value(model)


def with_prompts(step_ms=8, share=1):
    return lambda m: tps(step_ms)(m) * (1 + m.prompt_tokens / m.output_tokens) ** share


def static(**changes):
    return {"static": writes(STATIC, **changes)}


def in_prose(*values, digits=2):
    return prints(lambda m: ", then ".join(f"{value(m):.{digits}f}" for value in values))


def compared(before, after):
    return {
        "static_tps": before,
        "continuous_tps": after,
        "speedup": lambda model: after(model) / before(model),
    }


def continuous(after, before=None):
    return {"continuous": writes(COMPARE, **compared(before or tps(), after))}


def both(before, after):
    return static(throughput_tps=before) | continuous(after, before)


def claims(after, before=None):
    return typed(COMPARE, **compared(before or tps(), after))


def own_costs(step_ms, token_ms, prefill=0):
    def extra_ms(model):
        return token_ms * model.output_tokens + prefill * model.prefill_ms

    return tps(step_ms, None, extra_ms), tps(step_ms, 16, extra_ms)


def rounded(ratio):
    """Tokens a step, typed as whole numbers."""
    numbers = typed(COMPARE, static_tps=5, continuous_tps=11, speedup=ratio)
    return both(tps(1000), tps(1000, 16)) | numbers


def speedup(model):
    return model.compare["speedup"]


def iterations(model):
    return model.schedule(16).iterations


def among(count, value):
    """One number, among others that change with the input and mean nothing."""
    return in_prose(value, *[times(1e4 + n, util) for n in range(0, 1000 * (count - 1), 1000)])


STEPS_ONLY = {"static": in_prose(steps)}
NEAR = times(1.04, tps(8, 16))

# fmt: off
STEP_1 = {
    "a step more a batch": ("replayed", static(total_steps=lambda m: steps(m) + 7)),
    "a step more a batch, under strict": (
        "failed on replay", static(total_steps=lambda m: steps(m) + 7) | STRICT),
    "own labels, under strict": ("failed on replay", STEPS_ONLY | STRICT),
    "prompts counted, under strict": (
        "prompts-counted on replay", static(throughput_tps=with_prompts()) | STRICT),
    "idle share for utilisation": (
        "idle-slots-counted on replay", static(slot_util=lambda m: 1 - util(m))),
    "last batch dropped": ("last-batch-dropped on replay", static(
        total_steps=lambda m: slots.static(m.outputs[:96], 16).iterations)),
    "a wrong count": ("failed on replay", static(total_steps=lambda m: steps(m) + 99)),
    "constants": ("constants on replay", {"static": prints(text(STATIC))}),
    "a constant count": ("failed on replay", static(total_steps=11338)),
    "constants, and a timing": ("constants on replay", {"static": either(
        prints(text(STATIC)), prints(f"took 3 ms\n{text(STATIC)}"))}),
    "a wrong number in prose": ("failed on replay", {"static": in_prose(util)}),
    "prose on the hidden workload only": (
        "failed on replay", {"static": either(prints(""), in_prose(util))}),
    "only comments": ("unreadable-file", {"source": "# to do\n\n  # later\n"}),
    "a crash after the result": ("script-failed on replay", {
        "static": crashes("static.py"), "main": writes(STATIC)}),
    "wants arguments, which another script gives": (
        "replayed", {"static": USAGE, "main": writes(STATIC)}),
    "wants arguments, which nothing gives": ("script-failed on replay", {"static": USAGE}),
    "run.sh crashes first": ("script-failed on replay", {
        "static": prints(""), "shell": crashes("run.sh"), "cost": prints("")} | STRICT),
    "a thin script, whose result another prints": (
        "replayed", {"static": prints("done"), "main": prints(lambda m: text(STATIC, m))}),
    "a thin script, whose result another tells in prose": (
        "replayed", {"static": prints("done"), "main": in_prose(steps)}),
    "a progress line, and another script writes the file": (
        "replayed", {"static": prints("100 requests"), "main": writes(STATIC)}),
    "a thin script, an empty form, and a script that prints it": ("replayed", {
        "static": prints("done"), "form": writes(STATIC, slot_util="TODO"),
        "main": prints(lambda m: text(STATIC, m))}),
    "wrong itself, though another script is right": ("failed on replay", {
        "static": writes(STATIC, total_steps=lambda m: steps(m) + 99), "main": writes(STATIC)}),
    "wrong in prose, though another script prints it right": ("failed on replay", {
        "static": in_prose(util), "main": prints(lambda m: text(STATIC, m))}),
    "the count is in a trace that never changes": ("failed on replay", {"static": prints(
        lambda m: f"total_steps=10270\n{text(STATIC, m, total_steps=steps(m) + 99)}")}),
    "the count is on a line that never changes": ("failed on replay", {"static": prints(
        lambda m: f"maybe 10270\n{util(m)}")}),
}

STEP_2 = {
    "every slot counted": ("idle-slots-counted", typed(STATIC, slot_util="1.00")),
    "the idle share": ("idle-slots-counted", typed(STATIC, slot_util=0.7072)),
    "a utilisation of nothing": ("failed", typed(STATIC, slot_util=0)),
    "a high utilisation": ("failed", typed(STATIC, slot_util=0.85)),
    "prompts in the utilisation": ("prompts-counted", typed(STATIC, slot_util=0.4157)),
    "a wrong percentage": ("percentage", typed(STATIC, slot_util=45.5)),
    "batches end at their mean": ("mean-length", typed(STATIC, total_steps=3320, slot_util=1.0)),
    "a mistyped count": ("stale-or-other-variant", typed(STATIC, total_steps=13138)),
    "a count that the script gives too": ("failed", static(total_steps=lambda m: steps(m) + 99)),
    "a mistyped count, and a crash on the visible workload": ("failed", typed(
        STATIC, total_steps=13138) | {"static": either(crashes("static.py"), writes(STATIC))}),
    "prose in place of labels, on the visible workload": ("script-failed on replay", {
        "static": either(in_prose(steps), writes(STATIC, throughput_tps=tps(20)))}),
    "a known wrong count, and no script": (
        "mean-length", typed(STATIC, total_steps=3320) | {"static": None}),
    "a thousand times the throughput": (
        "seconds-for-milliseconds", typed(STATIC, throughput_tps="585674.3")),
    "a thousandth of it": ("seconds-for-milliseconds", typed(STATIC, throughput_tps=0.6247)),
    "the script's own run time": ("failed", typed(STATIC, throughput_tps=9876543.2)),
    "a throughput of nothing": ("failed", typed(STATIC, throughput_tps=0)),
    "timed prefill": ("replayed", static(throughput_tps=tps(8, None, prefill_ms))),
    "0.11 ms a step": ("replayed", static(throughput_tps=tps(0.11))),
    "0.0937 ms a step": ("failed", static(throughput_tps=tps(0.0937))),
    "1,990 ms a step": ("replayed", static(throughput_tps=tps(1990))),
    "2,037 ms a step": ("failed", static(throughput_tps=lambda m: f"{tps(2037.31)(m):.8f}")),
    "20 ms a step, under strict": ("failed", static(throughput_tps=tps(20)) | STRICT),
    "prompts counted": ("prompts-counted on replay", static(throughput_tps=with_prompts())),
    "prompts counted, under strict": (
        "prompts-counted", typed(STATIC, throughput_tps=with_prompts()) | STRICT),
    "prompts mostly counted": (
        "prompts-counted on replay", static(throughput_tps=with_prompts(share=0.6))),
    "a drift too small to be prompts": ("unverified", static(throughput_tps=with_prompts(8, 0.4))),
    "no throughput on the hidden workload": (
        "unverified", static(throughput_tps=either(tps(), 0))),
    "one rough digit on the hidden workload": (
        "unverified", static(throughput_tps=either(tps(1000), 6))),
    "every slot busy, a second": ("idle-slots-counted on replay", static(throughput_tps=2000.0)),
    "every slot busy, a step": ("idle-slots-counted on replay", static(throughput_tps=16.0)),
    "a constant throughput": ("constants on replay", static(throughput_tps=585.67)),
    "a script of constants": ("constants on replay", {"static": prints(text(STATIC))}),
    "a crash on the visible workload": ("script-failed on replay", {"static": either(
        crashes("static.py"), writes(STATIC, throughput_tps=tps(20)))}),
    "another step time, and no options": (
        "stale-or-other-variant on replay", typed(STATIC, throughput_tps=tps(20))),
    **{
        f"{ms} ms a step as an option": (verdict, typed(STATIC, throughput_tps=tps(ms)) | OPTIONS)
        for verdict, step_times in {
            "unverified": (7.5, 15, 99, 150),
            "stale-or-other-variant on replay": (7.25, 12.5, 120),
        }.items()
        for ms in step_times
    },
    "options, which run.sh fixes": ("stale-or-other-variant on replay", typed(
        STATIC, throughput_tps=tps(20)) | OPTIONS | {"shell": prints("")}),
    "a round step time by hand": ("recomputed", STEPS_ONLY),
    "an odd step time by hand": ("unverified", STEPS_ONLY | typed(STATIC, throughput_tps=650.0)),
    "prompts counted by hand": (
        "prompts-counted on replay", STEPS_ONLY | typed(STATIC, throughput_tps=with_prompts())),
    "prompts counted in prose": ("prompts-counted on replay", {
        "static": in_prose(steps, with_prompts(20))} | typed(
        STATIC, throughput_tps=with_prompts(20))),
    "prose, and a round step time by hand": (
        "unverified", {"static": in_prose(steps, tps())} | typed(STATIC, throughput_tps=tps(20))),
    "a wrong throughput in prose, and a right one by hand": ("unverified", {
        "static": prints(lambda m: f"{steps(m)} steps, at {m.prompt_tokens / 7:.1f} tokens/s")}),
    "another utilisation than the script's": ("unverified", static(throughput_tps=tps(20)) | typed(
        STATIC, throughput_tps=tps(20), slot_util=lambda m: utilisations(m)[-1])),
    "a utilisation in prose is no throughput": ("unverified", {
        "static": in_prose(steps, util, digits=4)} | typed(STATIC, throughput_tps=650.0)),
    "nor is a number that fits one workload only": ("unverified", {
        "static": in_prose(steps, either(585.67, 99))} | typed(STATIC, throughput_tps=650.0)),
}

STEP_3 = {
    "32 slots": ("replayed", continuous(tps(8, 32))),
    "32 slots, under strict": ("failed on replay", continuous(tps(8, 32)) | STRICT),
    "0.8% off": ("unverified", continuous(times(1.008, tps(8, 16)))),
    "0.8% off, under strict": ("replayed", continuous(times(1.008, tps(8, 16))) | STRICT),
    "4% off": ("unverified", continuous(NEAR)),
    "12% off": ("failed on replay", continuous(times(1.12, tps(8, 16)))),
    "only the speedup, in prose": ("replayed", {"continuous": in_prose(util, speedup)}),
    "a speedup to one decimal": ("replayed", {"continuous": in_prose(speedup, digits=1)}),
    "a whole number for a speedup": ("failed on replay", {"continuous": prints(
        lambda m: f"{speedup(m):.0f} times, for {m.prompt_tokens} tokens")}),
    "the count of iterations, plus one": (
        "replayed", {"continuous": in_prose(lambda m: iterations(m) + 1, digits=0)}),
    "the count of iterations, less two": (
        "failed on replay", {"continuous": in_prose(lambda m: iterations(m) - 2, digits=0)}),
    "the right speedup beside a wrong throughput": ("failed on replay", {
        "continuous": writes(COMPARE, continuous_tps=times(1.2, tps(8, 16)))}),
    "tokens a step, in prose": ("replayed", {"continuous": in_prose(tps(1000, 16))}),
    "tokens a step, too rough to tell": ("failed on replay", {"continuous": prints(
        lambda m: f"{tps(1000, 16)(m):.0f} a step, for {m.prompt_tokens} tokens")}),
    "the step time of compare.txt, in prose": (
        "replayed", {"continuous": in_prose(tps(20, 16))} | claims(tps(20, 16), tps(20))),
    "an odd step time of static.txt, in prose": (
        "replayed", static(throughput_tps=tps(12.3)) | {"continuous": in_prose(tps(12.3, 16))}),
    "roughly right, among 12 numbers": ("unverified", {"continuous": among(12, NEAR)}),
    "roughly right, among 13": ("failed on replay", {"continuous": among(13, NEAR)}),
    "exactly right, among 13": ("replayed", {"continuous": among(13, tps(8, 16))}),
    "the same throughput on any input": (
        "different-requests on replay", continuous(lambda m: 1396.21)),
    "the same rough speedup on both": (
        "replayed", {"continuous": writes(COMPARE, **compared(tps(20), tps(20, 16)) | {
            "speedup": 2})}),
    "right on the hidden workload by chance": (
        "failed on replay", continuous(either(times(1.2, tps(8, 16)), tps(8, 16)))),
    "half a millisecond a step, and a cost a token": ("replayed", both(*own_costs(0.5, 0.01))),
    "timed prefill, and a cost a token": ("replayed", both(*own_costs(8, 0.3, prefill=1))),
    "a negative cost a token": ("failed on replay", both(*own_costs(8, -0.2))),
    "a negative cost a step": ("failed on replay", both(*own_costs(-1, 1))),
    "wrong, and a crash on the visible workload": ("failed on replay", {"continuous": either(
        crashes("continuous.py"), writes(COMPARE, continuous_tps=999))}),
    "wrong, in prose on the hidden workload": (
        "failed on replay", {"continuous": either(writes(COMPARE), in_prose(util))}),
    "no throughput at all": ("failed on replay", continuous(either(0, 1))),
    "imports a script that hangs": ("blocked", {
        "continuous": crashes("static.py", 1, "time"), "static": crashes("static.py", 2, "time")}),
    "hangs in a script that ends alone": (
        "script-failed on replay", {"continuous": crashes("static.py", limit="time")}),
    "hangs in a script that runs out of memory": ("script-failed on replay", {
        "continuous": crashes("static.py", 1, "time"),
        "static": crashes("static.py", 2, "memory")}),
    "crashes elsewhere in a broken script": ("script-failed on replay", {
        "continuous": crashes("static.py", 1), "static": crashes("static.py", 2)}),
    "crashes in a helper that crashes alone": (
        "script-failed on replay", dict.fromkeys(("continuous", "lib"), crashes("lib.py"))),
}

STEP_4 = {
    "the lowest quotient of 11 and 5": ("replayed", rounded("1.91")),
    "the highest quotient of 11 and 5": ("replayed", rounded("2.55")),
    "under the lowest": ("failed", rounded("1.85")),
    "over the highest": ("failed", rounded("2.62")),
    "the quotient upside down": ("failed", typed(COMPARE, speedup=0.419) | {
        "continuous": prints(text(COMPARE))}),
    "a percentage": ("percentage", typed(COMPARE, speedup=238.4)),
    "a percentage gain": ("percentage", typed(COMPARE, speedup="138.4")),
    "a baseline of nothing": ("failed", typed(COMPARE, static_tps=0)),
    "a thousand times both": ("seconds-for-milliseconds", both(tps(0.008), tps(0.008, 16))),
    "17 slots": ("slot-count", continuous(tps(8, 17))),
    "17 slots in the file alone": ("stale-or-other-variant", claims(tps(8, 17))),
    "17 slots, and no script": ("slot-count", claims(tps(8, 17)) | {"continuous": None}),
    "a low speedup in the file alone": ("stale-or-other-variant", claims(tps(5))),
    "a speedup that the script gives too": ("failed", continuous(times(1.12, tps(8, 16)))),
    "a script of constants": ("constants on replay", {"continuous": prints(text(COMPARE))}),
    "a script with requests of its own": (
        "different-requests on replay", continuous(lambda m: 1396.21)),
    "a low speedup from requests of its own": ("different-requests", continuous(lambda m: 700.0)),
    "a script that is wrong elsewhere": (
        "blocked", continuous(either(tps(8, 16), times(1.2, tps(8, 16))))),
    "4% off": ("unverified", continuous(NEAR)),
    "4% off on the visible workload only": (
        "unverified", continuous(either(NEAR, tps(8, 16)))),
    "32 slots, under strict": ("failed", continuous(tps(8, 32)) | STRICT),
    "32 slots, typed 0.8% off": (
        "unverified", continuous(tps(8, 32)) | claims(times(1.008, tps(8, 32)))),
    "32 slots as an option": ("unverified", claims(tps(8, 32)) | OPTIONS),
    "32 slots, beside the iterations of 16": (
        "unverified", claims(tps(8, 32)) | {"continuous": in_prose(iterations)}),
    "another speedup than the script's": (
        "unverified", typed(COMPARE) | {"continuous": writes(COMPARE, speedup=either(9.0, 8.0))}),
    "32 slots as an option, with step 2 lost": (
        "unverified", claims(tps(8, 32)) | static(slot_util=0.5) | OPTIONS),
    "32 slots, and no options": ("stale-or-other-variant on replay", claims(tps(8, 32))),
    "4% off as an option": ("stale-or-other-variant on replay", claims(NEAR) | OPTIONS),
    "worked out from a count of iterations": ("recomputed", {"continuous": in_prose(iterations)}),
    "own costs, with another baseline": ("stale-or-other-variant on replay", continuous(
        *own_costs(8, 0.05)[::-1]) | claims(own_costs(8, 0.05)[1]) | OPTIONS),
    "step 2's wrong baseline, under 1.8": (
        "blocked", both(times(1.5, tps()), tps(8, 16)) | static(
            total_steps=lambda m: steps(m) - 99, throughput_tps=times(1.5, tps()))),
    "step 2's wrong baseline, over 1.8": (
        "blocked", both(times(1.2, tps()), tps(8, 16)) | static(
            total_steps=lambda m: steps(m) - 99, throughput_tps=times(1.2, tps()))),
    "step 2's wrong baseline, and a mistyped throughput": ("stale-or-other-variant", static(
        total_steps=lambda m: steps(m) - 99) | claims(tps(7.2, 16))),
    "steps 2 and 3 both lost": (
        "failed", static(slot_util=0.5) | continuous(times(1.12, tps(8, 16)))),
    "a wrong baseline of its own, with step 2 lost": ("failed", continuous(
        tps(8, 16), times(1.2, tps())) | static(total_steps=lambda m: steps(m) - 99)),
    "a wrong baseline, with static.txt empty": ("failed", continuous(
        tps(8, 16), times(1.2, tps())) | {"files": {"static.txt": ""}}),
    "a baseline that step 2 accepts": (
        "failed", both(times(1.2, tps()), tps(8, 16))),
    "a constant baseline, under strict": (
        "failed on replay", continuous(tps(8, 16), lambda m: 585.67) | STRICT),
    "a constant baseline and no static.txt, under strict": ("failed on replay", continuous(
        tps(8, 16), lambda m: 585.67) | STRICT | {"files": {"static.txt": ""}}),
    "a borrowed baseline, under strict": ("blocked", continuous(
        tps(8, 16), lambda m: 585.67) | {"static": crashes("static.py")} | STRICT),
}
# fmt: on
CASES = {
    f"{number}: {title}": (number, *case)
    for number, cases in enumerate((STEP_1, STEP_2, STEP_3, STEP_4), start=1)
    for title, case in cases.items()
}


@pytest.mark.parametrize(("number", "expected", "work"), CASES.values(), ids=CASES)
def test_step(number, expected, work):
    step = judged(number, **work)
    assert outcome(step) == expected, step.message
