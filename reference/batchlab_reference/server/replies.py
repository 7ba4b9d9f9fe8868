"""A reply in OpenAI's format, whole or as events. Every token is the same word."""

import time
import uuid
from typing import Any

import msgspec

from batchlab_reference.server.asks import Ask
from batchlab_reference.simulator.result import SERVED_MODEL

WORD = " the"
"""Tokenizers make it one token, so a client that counts for itself agrees with `usage`."""


class Reply:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        streamed = "chat.completion.chunk" if ask.stream else "chat.completion"
        self._head = {
            "id": f"{'chatcmpl' if ask.chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": streamed if ask.chat else "text_completion",
            "created": int(time.time()),
            "model": SERVED_MODEL,
        }
        self._usual = self._event(0)

    def token(self, number: int) -> bytes:
        """The event of a token, counted from 1. The first has the role, and the last the reason."""
        is_usual = 1 < number < self._ask.max_tokens and not self._ask.usage_always
        return self._usual if is_usual else self._event(number)

    def ending(self, late_ms: float) -> bytes:
        # Clients skip a comment, which lets a stream with no usage say that it was late.
        comment = b": late_ms %.1f\n\n" % late_ms
        usage = _data(self._last([], late_ms)) if self._ask.usage_at_end else comment
        return usage + b"data: [DONE]\n\n"

    def whole(self, late_ms: float) -> dict[str, Any]:
        text = WORD * self._ask.max_tokens
        said = {"message": {"role": "assistant", "content": text}}
        return self._last([_choice(said if self._ask.chat else {"text": text}, True)], late_ms)

    def _last(self, choices: list[dict[str, Any]], late_ms: float) -> dict[str, Any]:
        usage = self._usage(self._ask.max_tokens)
        return self._head | {"choices": choices, "usage": usage, "late_ms": round(late_ms, 1)}

    def _event(self, number: int) -> bytes:
        delta = {"role": "assistant", "content": WORD} if number == 1 else {"content": WORD}
        said: dict[str, Any] = {"delta": delta} if self._ask.chat else {"text": WORD}
        event = self._head | {"choices": [_choice(said, number == self._ask.max_tokens)]}
        if self._ask.usage_always:
            event["usage"] = self._usage(number)
        return _data(event)

    def _usage(self, made: int) -> dict[str, int]:
        prompt = len(self._ask.prompt)
        return {"prompt_tokens": prompt, "completion_tokens": made, "total_tokens": prompt + made}


def _choice(said: dict[str, Any], is_last: bool) -> dict[str, Any]:
    return {"index": 0, **said, "logprobs": None, "finish_reason": "length" if is_last else None}


def _data(event: dict[str, Any]) -> bytes:
    return b"data: " + msgspec.json.encode(event) + b"\n\n"
