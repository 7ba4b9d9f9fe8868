"""No habit that ignores the subject earns much more, or much less, than a blind guess.

Much less would pay too: a candidate could strike out the option that the habit picks.
"""

import re
from functools import cache, partial

import pytest

from batchlab.kit.choices import Choice, Option
from batchlab.kit.questions import Question
from interview_labs import NAMES, variant_for

# Chance is 25%. One question is 4 points of all the labs' score, and up to 20 of one lab's.
LEAST, MOST, MOST_IN_ONE_LAB = 0.15, 0.35, 0.45
SMALL_WORDS = "a an the of to in on at for and it its is are that so as with by be"


def words(text):
    return re.findall(r"[a-z0-9]+", text.lower())


def shared(text, other):
    return len(set(words(text)) & set(words(other)) - set(SMALL_WORDS.split()))


def counting(pattern):
    return lambda text, question, others: len(re.findall(rf"(?i)\b(?:{pattern})\b", text))


TRAITS = {
    "letters": lambda text, question, others: len(text),
    "words": lambda text, question, others: len(words(text)),
    "long words": lambda text, question, others: sum(len(word) > 7 for word in words(text)),
    "punctuation": lambda text, question, others: len(re.findall(r"[,.:;]", text)),
    "words of the question": lambda text, question, others: shared(text, question),
    "words of the other options": lambda text, question, others: sum(
        shared(text, other) for other in others
    ),
    "openings like the others'": lambda text, question, others: sum(
        words(text)[0] == words(other)[0] for other in others
    ),
    "hedges": counting(
        "may|might|can|could|should|would|likely|probably|usually|often|tends?|some|about|roughly"
        "|mostly|most|if|unless|perhaps|plausible|unknown|seems?|suggests?"
    ),
    "absolutes": counting(
        "all|always|never|every|each|only|any|none|nothing|must|exactly|whole|cannot|whatever"
    ),
    "denials": counting("no|not|never|nothing|none|neither|cannot"),
    "reasons": counting("so|since|because|as|which"),
    "contrasts": counting("but|though|while|yet|still"),
    "calls to test": counting("check|test|measure|compare|count|record|repeat"),
    "numbers": counting(r"\w*\d\w*|one|two|three|four|five"),
    "names in capitals": lambda text, question, others: len(re.findall(r"[A-Z]{2,}", text)),
    "a yes": counting("^yes"),
    "a no": counting("^no"),
}


def chance_of_being_right(trait, rank, question):
    """For one who takes the option of this rank, from the lowest, and breaks ties at random."""
    texts = [option.text for option in question.key.options]
    scores = [trait(text, question.text, set(texts) - {text}) for text in texts]
    right = scores[question.key.right]
    return (right == sorted(scores)[rank]) / scores.count(right)


HABITS = {
    f"{name}: rank {rank + 1}": partial(chance_of_being_right, trait, rank)
    for name, trait in TRAITS.items()
    for rank in (range(4) if name in ("letters", "words") else (0, 3))
}


@cache
def choices(lab):
    variants = (variant_for(lab, f"g{n}") for n in range(60))
    return [q for one in variants for q in one.questions.values() if isinstance(q.key, Choice)]


def earnings(questions):
    distinct = {}
    for question in questions:
        key = question.key
        wording = (question.text, frozenset(key.options), key.options[key.right])
        distinct.setdefault(wording, []).append(question)
    return {
        name: sum(habit(same[0]) * len(same) for same in distinct.values()) / len(questions)
        for name, habit in HABITS.items()
    }


def test_no_habit_pays_over_all_the_labs():
    earned = earnings([question for lab in NAMES for question in choices(lab)])
    assert {name: share for name, share in earned.items() if not LEAST <= share <= MOST} == {}


@pytest.mark.parametrize("lab", NAMES)
def test_no_habit_pays_in_one_lab(lab):
    earned = earnings(choices(lab))
    assert {name: share for name, share in earned.items() if share > MOST_IN_ONE_LAB} == {}


def test_a_giveaway_is_found():
    texts = ("It may well be the cache.", "The link.", "The disk.", "The card.")
    earned = earnings([Question("q", "", "", "Why?", Choice(tuple(map(Option, texts))), "")])
    assert (earned["hedges: rank 4"], earned["letters: rank 4"]) == (1, 1)
    assert earned["numbers: rank 4"] == 0.25
