"""Why no guess worked, and what to tell the user."""

import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gradcheck.infer import paste
from gradcheck.infer.children import given_stand_ins
from gradcheck.infer.fit import BackwardFailed
from gradcheck.infer.guess import OUR_AXIS, Guess, with_terms
from gradcheck.layer import Unjudgeable

OURS, NUMPY = Path(__file__).parents[1], Path(np.__file__).parent
STAGES = ("constructor", "forward", "backward")


@dataclass(frozen=True)
class Failure:
    guess: Guess
    error: Exception

    @property
    def stage(self) -> int:
        """How far it got, as an index into STAGES."""
        if isinstance(self.error, BackwardFailed):
            return 2
        calls = [
            frame.f_code.co_qualname for frame, _ in traceback.walk_tb(self.error.__traceback__)
        ]
        return int("Subject.build" not in calls)

    @property
    def tried(self) -> Guess:
        """The guess, with the lengths that it was tried at in place of its axes."""

        def with_lengths(term: str) -> str:
            return OUR_AXIS.sub(lambda axis: str(self.guess.sizes[axis[0]]), term)

        return replace(self.guess, values=with_terms(dict(self.guess.values), with_lengths))

    def refusal(self) -> Unjudgeable:
        """With a Spec that asks for what is unknown. For a class, the rest is inferred again."""
        guess = self.tried
        unknown = [name for name, slot in guess.slots.items() if slot.role == "unknown"]
        unknown += given_stand_ins(guess)
        inputs = guess.having(dict.fromkeys(unknown, ...)).tree
        if unknown and guess.subject.owner is not None:
            wanted = [
                name for name in inputs if name in unknown or guess.slots[name].origin == "spec"
            ]
            inputs = {name: inputs[name] for name in wanted}
        lacking = f"nothing says what {', '.join(unknown)} should be" if unknown else ""
        reason = f"{lacking or 'no guess at its inputs worked'}: {self._cause()}"
        return Unjudgeable(reason, paste.spec_text(guess.subject, inputs))

    def _cause(self) -> str:
        error = self.error.cause if isinstance(self.error, BackwardFailed) else self.error
        frames = traceback.extract_tb(error.__traceback__)
        files = [(Path(frame.filename), frame.lineno) for frame in frames]
        theirs = [(file, line) for file, line in files if not file.is_relative_to(NUMPY)][-1:]
        message = " ".join(str(error).split())[:200]
        if not theirs or theirs[0][0].is_relative_to(OURS):
            return message
        ((file, line),) = theirs
        raised = f"the {STAGES[self.stage]} raised {type(error).__name__} at {file.name}:{line}"
        return f"{raised}: {message}" if message else raised
