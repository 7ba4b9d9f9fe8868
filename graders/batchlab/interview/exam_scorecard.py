"""One candidate's exam on a page: points by topic and level, and what to ask next."""

from batchlab.exam import guessing
from batchlab.exam.plan import plan_of
from batchlab.interview.follow_up import Candidate, follow_ups
from batchlab.kit.questions import Level
from batchlab.marks.mark import Mark
from batchlab.reports import pages

_ALL = "All topics"


def exam_scorecard(mark: Mark, candidate: Candidate) -> bytes:
    points: dict[str, dict[str, list[float]]] = {}
    for step in mark.steps:
        topic, level = _subject(candidate, step.step)
        for row in (topic, _ALL):
            for column in (level, "all"):
                cell = points.setdefault(row, {}).setdefault(column, [0, 0])
                cell[:] = cell[0] + step.points, cell[1] + step.max_points
    penalty = guessing.penalty(candidate.variant, mark.steps) if candidate.variant else 0
    return pages.scorecard(
        title=candidate.lab.title,
        mark=mark,
        corrected=round(max(mark.score - penalty, 0), 1),
        levels=[*Level, "all"],
        rows=sorted(points.items(), key=lambda row: (row[0] == _ALL, row[0])),
        follow_ups=follow_ups(candidate),
    )


def _subject(candidate: Candidate, step: int) -> tuple[str, str]:
    plan, questions = plan_of(candidate.lab)[step], candidate.questions(step)
    if questions and not plan.topic:
        return questions[0].topic, questions[0].level
    return plan.topic or candidate.lab.title, plan.level
