"""DAgger (Ross, Gordon and Bagnell 2011): a planner labels the situations that its own pupil gets into."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

Situation = TypeVar("Situation")
Lesson = TypeVar("Lesson")
Pupil = TypeVar("Pupil")
Progress = Callable[[str, int, int | None, str], None]


class School(Protocol[Situation, Lesson, Pupil]):
    """A slow planner, and an imagined world in which to practise."""

    steps: int
    """The most in one play."""

    def deal(self) -> Situation:
        """Where a play starts."""

    def teach(self, situation: Situation) -> Lesson | None:
        """What the planner would do, if there is anything to do."""

    def advance(self, situation: Situation, lesson: Lesson, pupil: Pupil | None) -> Situation | None:
        """What follows the pupil's choice or, with no pupil, the planner's. None ends the play."""

    def fit(self, lessons: Sequence[Lesson]) -> Pupil: ...

    def agreement(self, pupil: Pupil, lessons: Sequence[Lesson]) -> float:
        """The share in which it chooses much as the planner did."""


def dagger(
    school: School[Situation, Lesson, Pupil], labels: int, rounds: int, progress: Progress
) -> tuple[Pupil, list[dict[str, Any]]]:
    """The planner plays the first round, and the pupil the rest. Agreement is on labels that it has not yet seen."""
    lessons: list[Lesson] = []
    pupil: Pupil | None = None
    record: list[dict[str, Any]] = []
    for number in range(1, rounds + 1):
        old, wanted = len(lessons), labels * number // rounds
        while len(lessons) < wanted:
            situation: Situation | None = school.deal()
            for _ in range(school.steps):
                if situation is None or len(lessons) == wanted or (lesson := school.teach(situation)) is None:
                    break
                lessons.append(lesson)
                situation = school.advance(situation, lesson, pupil)
                progress("Labels", len(lessons), labels, f"round {number}")
        agreement = None if pupil is None else school.agreement(pupil, lessons[old:])
        record.append({"round": number, "labels": len(lessons), "agreement": agreement})
        pupil = school.fit(lessons)
    assert pupil is not None
    return pupil, record
