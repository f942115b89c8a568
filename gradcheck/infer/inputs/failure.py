"""Why no guess worked, and what to tell the user."""

import functools
import re
import traceback
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from pathlib import Path

import numpy as np

from gradcheck.errors import Unjudgeable
from gradcheck.infer.inputs import paste
from gradcheck.infer.inputs.children import given_stand_ins
from gradcheck.infer.inputs.guess import OMIT, OUR_AXIS, Guess, with_terms
from gradcheck.layers.binding import Binding
from gradcheck.model.layer import BuildFailed
from gradcheck.precise.watch import is_user_code

OURS, NUMPY = Path(__file__).parents[2], Path(np.__file__).parent


class Stage(IntEnum):
    """How far a guess got."""

    CONSTRUCTOR = auto()
    FORWARD = auto()
    BACKWARD = auto()


@dataclass
class BackwardFailed(Exception):
    """The forward ran, but no way to call the backward gave a gradient."""

    cause: Exception
    binding: Binding | None = None


@dataclass(frozen=True)
class Failure:
    """A guess that did not work, and why."""

    guess: Guess
    error: Exception
    stage: Stage
    binding: Binding | None = None  # if the backward raised, though called as it surely wants

    @classmethod
    def of(cls, guess: Guess, error: Exception) -> "Failure":
        if isinstance(error, BackwardFailed):
            return cls(guess, error.cause, Stage.BACKWARD, error.binding)
        if isinstance(error, BuildFailed):
            return cls(guess, error.cause, Stage.CONSTRUCTOR)
        return cls(guess, error, Stage.FORWARD)

    @property
    def progress(self) -> tuple[Stage, list[int]]:
        """The stage, and in a forward the lines that it had come to, from the outermost call in."""
        lines = [frame.lineno or 0 for frame in self._frames]
        return self.stage, lines * (self.stage is Stage.FORWARD)

    @functools.cached_property
    def _frames(self) -> list[traceback.FrameSummary]:
        """Those of the user's code."""
        walk = traceback.walk_tb(self.error.__traceback__)
        theirs = ((frame, line) for frame, line in walk if is_user_code(frame.f_globals))
        return traceback.StackSummary.extract(theirs, lookup_lines=False)

    @property
    def _suspects(self) -> list[str]:
        """The options that we made up, and that the failing line reads."""
        words = {word for frame in self._frames for word in re.findall(r"\w+", frame.line or "")}
        made_up = (
            s for s in self.guess.slots.values() if s.origin == "guess" and s.default is OMIT
        )
        return [s.name for s in made_up if s.role in ("option", "length") and s.name in words]

    @property
    def tried(self) -> Guess:
        """The guess, with the lengths that it was tried at in place of its axes."""

        def with_lengths(term: str) -> str:
            return OUR_AXIS.sub(lambda axis: str(self.guess.sizes[axis[0]]), term)

        return replace(self.guess, values=with_terms(dict(self.guess.values), with_lengths))

    def refusal(self, *blanks: str) -> Unjudgeable:
        """With a Spec that asks for what is unknown. For a class, the rest is inferred again."""
        guess = self.tried
        unknown = [name for name, slot in guess.slots.items() if slot.role == "unknown"]
        unknown = [*blanks] or [*unknown, *given_stand_ins(guess)] or self._suspects[-1:]
        inputs = guess.having(dict.fromkeys(unknown, ...)).tree
        if unknown and guess.code.owner is not None:
            wanted = [
                name for name in inputs if name in unknown or guess.slots[name].origin == "spec"
            ]
            inputs = {name: inputs[name] for name in wanted}
        lacking = f"nothing says what {', '.join(unknown)} should be" if unknown else ""
        reason = f"{lacking or 'no guess at its inputs worked'}: {self._cause()}"
        return Unjudgeable(reason, paste.spec_text(guess.code, inputs))

    def _cause(self) -> str:
        error = self.error
        frames = traceback.extract_tb(error.__traceback__)
        files = [(Path(frame.filename), frame.lineno) for frame in frames]
        theirs = [(file, line) for file, line in files if not file.is_relative_to(NUMPY)][-1:]
        message = " ".join(str(error).split())[:200]
        if not theirs or theirs[0][0].is_relative_to(OURS):
            return message
        ((file, line),) = theirs
        raised = (
            f"the {self.stage.name.lower()} raised {type(error).__name__} at {file.name}:{line}"
        )
        return f"{raised}: {message}" if message else raised
