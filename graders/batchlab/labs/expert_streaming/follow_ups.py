"""The follow-up questions, and their keys. They are about the real case, in every variant."""

from batchlab.kit import Choice, Level, Option, Question, Topic

QUESTIONS = (
    Question(
        "utilisation",
        Topic.HARDWARE,
        Level.BASE,
        "The GPUs are idle for much of each token. Should you tune until they show 100%?",
        Choice(
            (
                Option("No. Decoding waits for bytes, so aim at tokens a second and fewer misses."),
                Option(
                    "Yes. An idle GPU is wasted, so whatever raises the figure raises the speed.",
                    "utilisation-is-the-aim",
                    "A slower kernel would raise the figure too.",
                ),
                Option(
                    "Yes. At 100% the uploads are hidden behind the arithmetic, so they are free.",
                    "arithmetic-hides-uploads",
                    "For one token, an expert takes far longer to upload than to compute.",
                ),
                Option(
                    "No. A card that is kept at 100% overheats, and then lowers its clock.",
                    "heat-explains-it",
                    "These cards are nowhere near their limits. Ask what they are waiting for.",
                ),
            )
        ),
        "Utilisation is a symptom. One token gives each expert one row, so the time goes on moving "
        "the expert, and not on computing it.",
    ),
    Question(
        "output_first",
        Topic.CORRECTNESS,
        Level.BASE,
        "Suppose that with the lane on some runs loop, and have high cache hit rates. What comes "
        "first?",
        Choice(
            (
                Option("The output. A loop asks for the same experts, which distorts the timings."),
                Option(
                    "The speed. The hit rates show that the lane helps, so tune it before "
                    "the rest.",
                    "speed-before-output",
                    "Ask why a run that repeats itself would hit its caches more often.",
                ),
                Option(
                    "The speed. A token takes the same time, whichever token it is.",
                    "tokens-cost-the-same",
                    "Here a token's cost depends on which experts it is sent to.",
                ),
                Option(
                    "The output. Add a repetition penalty, and carry on with the tuning.",
                    "penalty-hides-the-fault",
                    "That hides the symptom, and leaves the wrong arithmetic in place.",
                ),
            )
        ),
        "The speed of a wrong answer means nothing, and here it is not even the same work.",
    ),
    Question(
        "drift",
        Topic.CORRECTNESS,
        Level.SENIOR,
        "Two runs with greedy sampling, both fluent, part ways at the eleventh token. Is one of "
        "them faulty?",
        Choice(
            (
                Option("Not on that evidence. Rounding can flip a near tie, and the rest follows."),
                Option(
                    "Yes. Greedy sampling is deterministic, so any difference at all is a fault.",
                    "difference-for-fault",
                    "A sum of floats depends on its order, and on the device that computes it.",
                ),
                Option(
                    "Yes. Rounding could change one token, but not all those after it.",
                    "drift-stays-small",
                    "After one token differs, the two runs have different inputs.",
                ),
                Option(
                    "Not on that evidence. Greedy sampling draws from a new random seed in "
                    "each run.",
                    "greedy-is-random",
                    "Greedy sampling draws nothing.",
                ),
            )
        ),
        "Equal output is the wrong test. Drift stays fluent, while a fault degenerates. To "
        "be sure, compare one expert's output, or the logits, on the same input.",
    ),
    Question(
        "profile_parts",
        Topic.READING,
        Level.SENIOR,
        "In the real logs, the profile's parts add up to anywhere from 61% to 104% of a "
        "run's time. What follows?",
        Choice(
            (
                Option("They overlap and leave things out, so they do not divide up the time."),
                Option(
                    "They divide up the time, and what is missing is the GPU's arithmetic.",
                    "parts-are-a-partition",
                    "Then they could never come to more than the whole.",
                ),
                Option(
                    "They divide up the time once the bracket's times are added in too.",
                    "bracket-counted-twice",
                    "The bracket is already inside resolve.",
                ),
                Option(
                    "They come from a faulty timer, so none of them says anything about the run.",
                    "timer-blamed",
                    "Sound timers give this when work runs in parallel, or goes untimed.",
                ),
            )
        ),
        "Each part is a clue. Taking a second off one need not take a second off the run.",
    ),
    Question(
        "loop_cause",
        Topic.CORRECTNESS,
        Level.STAFF,
        "Only runs with the lane repeat themselves. A colleague says that the prefetch and "
        "the lane both claim an expert, so that it is added twice. What do you say?",
        Choice(
            (
                Option(
                    "Plausible. Count each expert's computations, and check the lane's results."
                ),
                Option(
                    "Proven. Nothing else that the lane does could change the model's output.",
                    "hypothesis-for-cause",
                    "The lane also has arithmetic of its own.",
                ),
                Option(
                    "Impossible. One doubled expert among so many could never change a token.",
                    "small-faults-are-harmless",
                    "Even rounding changes tokens.",
                ),
                Option(
                    "Plausible. Add a lock, and if the next run does not loop, the matter "
                    "is closed.",
                    "one-clean-run",
                    "Some runs with the lane do not loop anyway.",
                ),
            )
        ),
        "It is a sound hypothesis, and cheap to test. It is not a finding.",
        caveat="In the real case that was the first suspect, but the fault was a wrong look-up "
        "table in the lane's own arithmetic.",
    ),
    Question(
        "many_changes",
        Topic.EVIDENCE,
        Level.STAFF,
        "Before one real run the cards swapped slots and roles, two flags changed, stealing among "
        "them, and the program was rebuilt. It was the fastest so far. What has been shown?",
        Choice(
            (
                Option("That this set-up was faster in one run, and not which change did it."),
                Option(
                    "That stealing was the cause, since the lane's time fell the most.",
                    "credits-one-flag",
                    "The new build and the other flag touch the lane too.",
                ),
                Option(
                    "That the faster slot was the cause, since the time in h2d nearly vanished.",
                    "credits-the-slot",
                    "h2d also falls when fewer experts are uploaded.",
                ),
                Option(
                    "That each of the changes helped, since together they did.",
                    "every-change-helped",
                    "One of them may have done harm, and been outweighed.",
                ),
            )
        ),
        "To credit one change, undo it alone, and repeat the runs.",
    ),
)
