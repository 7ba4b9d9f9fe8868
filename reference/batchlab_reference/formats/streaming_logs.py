"""The logs of pulsar, which streams a model's experts from disk through host memory to its GPUs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from batchlab_reference.formats import limits
from batchlab_reference.formats.source import Source

# Shares of distinct 4-grams. Ordinary text repeats a phrase now and then.
MILD_BELOW, LOOP_BELOW = 0.95, 0.7
_FEWEST_TOKENS = 16
MAX_IDS_CHARACTERS = 16_000_000

_NUMBER = r"(\d{1,12}(?:\.\d{1,9})?)"
_LINE = re.compile(r"pulsar: +(.*)", re.IGNORECASE)
_STARTS = re.compile(r"loading |loaded in |prompt ids |prefill \d")
_SUMMARY = re.compile(rf"(\d{{1,12}}) tokens in {_NUMBER} ?s \({_NUMBER} tok/s\)")
_PART = re.compile(rf"(?<![a-z0-9/-])([a-z][a-z0-9/-]{{0,20}}) {_NUMBER} ?s\b")
_IDS = re.compile(r"^.{0,80}?pulsar: +ids \[([\d,\s]*+)(\]?)", re.IGNORECASE | re.MULTILINE)


class StreamingRun(NamedTuple):
    """A value is None where the log does not say. Shares are of all look-ups."""

    tokens: int
    seconds: float
    tokens_per_s: float
    profile_s: dict[str, float]
    """Its parts overlap and leave things out, so they need not add up to `seconds`."""
    resolve_s: dict[str, float]
    vram_share: float | None
    host_share: float | None
    disk_share: float | None
    lane_experts: int | None
    distinct_4grams: float | None = None
    repetition: str | None = None
    """none, mild or loop."""


class StreamingLog(NamedTuple):
    runs: list[StreamingRun]
    warnings: list[str]


def tier_shares(vram_hits: float, host_hits_of_the_rest: float) -> tuple[float, float, float]:
    rest = 1 - vram_hits
    return vram_hits, rest * host_hits_of_the_rest, rest * (1 - host_hits_of_the_rest)


def distinct_4grams(ids: Sequence[object]) -> float:
    grams = [tuple(ids[start : start + 4]) for start in range(len(ids) - 3)]
    return len(set(grams)) / len(grams) if grams else 1.0


def repetition(distinct: float) -> str:
    return "loop" if distinct < LOOP_BELOW else "mild" if distinct < MILD_BELOW else "none"


def read_streaming_log(source: Source) -> StreamingLog | None:
    if source.is_json or not _LINE.search(source.text):
        return None
    runs: list[StreamingRun] = []
    warnings: list[str] = []
    profile, unfinished, awaits_ids = "", False, False
    lists = _id_lists(source)
    for line, content in source.lines():
        if not (match := _LINE.search(content)):
            continue
        said = " ".join(match[1][:2000].lower().split())
        if _STARTS.match(said):
            if unfinished and said.startswith("loading"):
                warnings.append(f"The run before line {line} has no result, and is left out.")
            profile, unfinished, awaits_ids = "", True, False
        elif said.startswith("profile:"):
            profile = said
        elif summary := _SUMMARY.match(said):
            runs.append(_run(summary, profile, source, line))
            limits.check_runs(len(runs), source.name)
            profile, unfinished, awaits_ids = "", False, True
        elif re.match(r"\S+ tokens in ", said):
            raise source.error("this result is cut short or garbled.", line)
        elif awaits_ids and line in lists:
            runs[-1], awaits_ids = _with_ids(runs[-1], lists[line]), False
    if not runs:
        raise source.error("no run of pulsar finishes in this log. Is it cut short?")
    warnings += ["The last run has no result. Is the log cut short?"] * unfinished
    warnings += [f"Run {n} {text}" for n, run in enumerate(runs, 1) for text in _warnings(run)]
    return StreamingLog(runs, warnings)


def _id_lists(source: Source) -> dict[int, list[str]]:
    """By the line that each starts on. A terminal may have wrapped it."""
    found, line, position, room = {}, 1, 0, MAX_IDS_CHARACTERS
    for match in _IDS.finditer(source.text):
        line += source.text.count("\n", position, match.start())
        position = match.start()
        if (room := room - len(match[0])) < 0:
            cause = f"its token ids take over {MAX_IDS_CHARACTERS:,} characters. Give a part of it."
            raise source.error(cause, line)
        if match[2]:
            found[line] = re.findall(r"\d+", match[1])
    return found


def _run(summary: re.Match[str], profile: str, source: Source, line: int) -> StreamingRun:
    def number(pattern: str) -> Any:
        found = re.search(pattern, summary.string)
        return found and float(found[1])

    def parts(text: str) -> dict[str, float]:
        return {name: float(seconds) for name, seconds in _PART.findall(text)}

    vram, host = number(rf"vram cache {_NUMBER} ?%"), number(rf"host cache {_NUMBER} ?%")
    if max(vram or 0, host or 0) > 100:
        raise source.error("a cache has more than 100% hits.", line)
    shares: tuple[float | None, float | None, float | None] = (vram and vram / 100, None, None)
    if vram is not None and host is not None:
        shares = tier_shares(vram / 100, host / 100)
    lane, bracket = number(r"cpu lane (\d{1,12}) expert"), r"\(([^()]*)\)"
    return StreamingRun(
        int(summary[1]),
        float(summary[2]),
        float(summary[3]),
        parts(re.sub(bracket, "", profile)),
        parts(" ".join(re.findall(bracket, profile))),
        *shares,
        None if lane is None else int(lane),
    )


def _with_ids(run: StreamingRun, ids: Sequence[str]) -> StreamingRun:
    distinct = distinct_4grams(ids)
    return run._replace(distinct_4grams=distinct, repetition=repetition(distinct))


def _warnings(run: StreamingRun) -> Iterator[str]:
    if run.repetition is None:
        yield "has no whole list of token ids, so its output cannot be checked."
    elif run.repetition != "none":
        how = "loops" if run.repetition == "loop" else "repeats itself"
        yield f"{how}. Its output may be broken, and a repeated token flatters every cache."
    elif run.tokens < _FEWEST_TOKENS:
        yield "is too short for repetition to show."
    if abs(run.tokens - run.seconds * run.tokens_per_s) > 0.02 * run.tokens + 0.005 * run.seconds:
        yield "gives a rate that is not its tokens over its time."
