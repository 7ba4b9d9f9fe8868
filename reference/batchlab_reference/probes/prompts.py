"""Prompts of a given length, made without the model's tokenizer."""

import random

# Words so common that tokenizers give each one token, with or without a space before it.
_WORDS = """
the of and to in is it for on with as at by from or an be this that not are was we you he they
but all can one two new old time day year work way man world life hand part place case point
home water room book word line side end name city car air light long high good first last
""".split()  # noqa: SIM905


def text_of(tokens: int) -> str:
    """A new prompt each time, whatever the seed, so that no prompt cache can shorten the TTFT."""
    return " ".join(random.Random().choices(_WORDS, k=max(tokens, 1)))
