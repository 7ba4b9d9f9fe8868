"""What a streamed reply held, and when each part came. It is parsed after the run."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from batchlab_reference.formats.source import is_number

Read = tuple[float, bytes]
"""The bytes of one read from the socket, after the time that it returned."""

_LINE_END = re.compile(rb"\r\n|\r|\n")
# A last event with no blank line after it, which may have been cut short.
_UNCLOSED = "(unclosed)"
_CHAT_TEXT = ("content", "reasoning_content", "reasoning", "refusal", "tool_calls")


@dataclass
class Stream:
    chunk_times: list[float] = field(default_factory=list)
    """Of the events that carried tokens. One may carry several."""
    finish_reason: str | None = None
    error: str = ""
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    server_tpot_ms: float | None = None
    """By the server's own clock, which llama.cpp reports."""


def parse_stream(reads: Iterable[Read]) -> Stream:
    stream, finished_at = Stream(), None
    blanks: list[int] = []
    for time, name, text in _events(reads):
        if text == "[DONE]":
            break
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            event = None
        if name == "error" or _inside(event, "error") or _inside(event, "object") == "error":
            stream.error = f"the server reported: {error_message(text)}"
            break
        if event is None and name == _UNCLOSED:
            break
        if not isinstance(event, dict):
            stream.error = f"an event is not a JSON object: {error_message(text)}"
            break
        _take_counts(stream, event)
        choices = event.get("choices")
        choice = choices[0] if isinstance(choices, list) and choices else None
        if _has_text(choice):
            stream.chunk_times.append(time)
        elif _may_be_a_token(choice, started=bool(stream.chunk_times)):
            blanks.append(len(stream.chunk_times))
            stream.chunk_times.append(time)
        if reason := _inside(choice, "finish_reason"):
            stream.finish_reason, finished_at = str(reason), time
    if stream.finish_reason in ("abort", "error") and not stream.error:
        stream.error = f"the server gave up (finish_reason: {stream.finish_reason})"
    if stream.output_tokens is not None:
        stream.chunk_times = _without_padding(stream.chunk_times, blanks, stream.output_tokens)
    if finished_at is not None and stream.output_tokens and not stream.chunk_times:
        # Its tokens had no text, as an end of sequence has none.
        stream.chunk_times.append(finished_at)
    return stream


def error_message(text: str) -> str:
    """The cause in an error's body, on one line."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    places = (("error", "message"), ("error",), ("message",), ("detail",))
    found = next((found for place in places if (found := _inside(body, *place))), text)
    return " ".join(str(found).split())


def _events(reads: Iterable[Read]) -> Iterator[tuple[float, str, str]]:
    """Server-sent events: the time that the last line of data came, the name, and the data."""
    name, at = "", 0.0
    data: list[str] = []
    for time, line in _lines(reads):
        key, _, value = line.removeprefix("\ufeff").partition(":")
        if key == "event":
            name = value.strip()
        elif key in ("data", "error"):
            # Older releases of llama.cpp send a field named `error`.
            name, at = "error" if key == "error" else name, time
            data.append(value.strip())
        elif not line:
            if any(data):
                yield at, name, "\n".join(data)
            name, data = "", []
    if any(data):
        yield at, name or _UNCLOSED, "\n".join(data)


def _lines(reads: Iterable[Read]) -> Iterator[tuple[float, str]]:
    """Decoded only when whole, because a read may end inside a character, or inside a CRLF."""
    rest, after_cr, time = b"", False, 0.0
    for time, data in reads:
        *lines, rest = _LINE_END.split(rest + (data.removeprefix(b"\n") if after_cr else data))
        after_cr = data.endswith(b"\r")
        yield from ((time, line.decode(errors="replace")) for line in lines)
    if rest:
        yield time, rest.decode(errors="replace")


def _without_padding(times: list[float], blanks: list[int], tokens: int) -> list[float]:
    """Drop blank events beyond the server's count of tokens: opening ones, then the latest."""
    opening = [index for rank, index in enumerate(blanks) if index == rank]
    suspects = [*opening, *reversed(blanks[len(opening) :])]
    padding = set(suspects[: max(len(times) - tokens, 0)])
    return [time for index, time in enumerate(times) if index not in padding]


def _has_text(choice: Any) -> bool:
    return bool(_inside(choice, "text")) or any(_inside(choice, "delta", key) for key in _CHAT_TEXT)


def _may_be_a_token(choice: Any, started: bool) -> bool:
    """Whether a blank event may be a special token, and not the start or end of a chat."""
    is_blank = _inside(choice, "text") == "" or (
        started and _inside(choice, "delta", "content") == ""
    )
    return is_blank and not _inside(choice, "finish_reason")


def _take_counts(stream: Stream, event: dict[str, Any]) -> None:
    def count(*keys: str) -> int | None:
        value = _inside(event, *keys)
        return int(value) if is_number(value) and value >= 0 else None

    if (output_tokens := count("usage", "completion_tokens")) is not None:
        stream.output_tokens = output_tokens
        stream.prompt_tokens = count("usage", "prompt_tokens")
        stream.cached_tokens = count("usage", "prompt_tokens_details", "cached_tokens")
    tokens, took = count("timings", "predicted_n"), _inside(event, "timings", "predicted_ms")
    if tokens and tokens > 1 and is_number(took):
        # That clock starts at the first token.
        stream.server_tpot_ms = took / (tokens - 1)


def _inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
