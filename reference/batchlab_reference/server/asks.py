"""What a client asks for. There is no tokenizer: each word of a prompt is one token."""

from collections.abc import Hashable, Sequence
from typing import Annotated, NamedTuple

import msgspec

from batchlab_reference.simulator.result import SERVED_MODEL

DEFAULT_MAX_TOKENS = 16

_Count = Annotated[int, msgspec.Meta(ge=1)]


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Ask(NamedTuple):
    chat: bool
    prompt: Sequence[Hashable]
    max_tokens: int
    stream: bool
    usage_at_end: bool
    usage_always: bool


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None
    continuous_usage_stats: bool | None = None


class _Part(msgspec.Struct):
    text: str


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None


class _Body(msgspec.Struct):
    """Other keys are ignored. `ignore_eos` is one: a reply always runs to its limit."""

    model: str | None = None
    prompt: str | list[int | str | list[int]] | None = None
    messages: list[_Message] | None = None
    max_tokens: _Count | None = None
    max_completion_tokens: _Count | None = None
    n: int | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None


def read_ask(data: bytes, chat: bool, max_model_len: int) -> Ask:
    try:
        body = msgspec.json.decode(data, type=_Body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"The request cannot be read: {str(error)[:200]}.") from None
    if body.model and body.model != SERVED_MODEL:
        cause = f"The model `{body.model[:80]}` does not exist"
        raise Refusal(404, f"{cause}. This server has only `{SERVED_MODEL}`.")
    if body.n not in (None, 1):
        raise Refusal(400, "This server makes one reply to a request, so n must be 1.")
    if not (prompt := _words_of(body.messages or []) if chat else _tokens_of(body.prompt or "")):
        raise Refusal(400, f"`{'messages' if chat else 'prompt'}` is missing, or holds no word.")
    max_tokens = body.max_completion_tokens or body.max_tokens or DEFAULT_MAX_TOKENS
    if len(prompt) + max_tokens > max_model_len:
        raise Refusal(
            400,
            f"This model's maximum context length is {max_model_len} tokens. The prompt has "
            f"{len(prompt)}, which leaves too few for max_tokens.",
        )
    options = body.stream_options or _StreamOptions()
    at_end = bool(options.include_usage)
    always = at_end and bool(options.continuous_usage_stats)
    return Ask(chat, prompt, max_tokens, bool(body.stream), at_end, always)


def _words_of(messages: list[_Message]) -> list[str]:
    texts: list[str] = []
    for content in (message.content or "" for message in messages):
        texts += [content] if isinstance(content, str) else [part.text for part in content]
    return " ".join(texts).split()


def _tokens_of(prompt: str | Sequence[int | str | list[int]]) -> Sequence[Hashable]:
    if isinstance(prompt, str):
        return prompt.split()
    if len(prompt) == 1 and not isinstance(prompt[0], int):
        return _tokens_of(prompt[0])
    if len(ids := [token for token in prompt if isinstance(token, int)]) < len(prompt):
        raise Refusal(400, "This server takes one prompt in a request.")
    return ids
