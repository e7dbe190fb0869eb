"""Which parameters a server takes. None says so in advance, so it is learnt from rejections."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import openai

THINKING_TOKENS = 16_384
"""Added to the limit for a model that thinks first, since servers count its thoughts too."""
OPTIONAL = {"logprobs": True, "temperature": 0}

_LIMIT = re.compile(r"max_(\w+_)?tokens")
_TOO_MANY = re.compile(
    r"context[ _](length|size|window)|max_model_len|too (large|long|many tokens)|at most|exceed"
    r"|must be (<|less|between)|less than|range|greater than|maximum"
)
_UNSUPPORTED = re.compile(r"(un|not )(support|known|recogni|allowed|permitted)")


@dataclass(frozen=True)
class Dialect:
    limit_name: str | None = "max_tokens"
    left_out: frozenset[str] = frozenset()
    suspects: tuple[str, ...] = ()
    """Left out on a guess. The rejection may have had another cause, or a passing one."""
    on_trial: str | None = None
    """The suspect that this request puts back."""
    thinks: bool = False
    fills_context: bool = False
    """The limit does not fit beside this prompt. Without one, the server takes what is left."""
    is_proven: bool = False
    """Whether some request has worked."""

    @property
    def can_make_room(self) -> bool:
        return bool(self.limit_name) and not self.thinks and not self.fills_context

    def parameters(self, max_tokens: int) -> dict[str, Any]:
        given = {name: value for name, value in OPTIONAL.items() if name not in self.left_out}
        if self.limit_name and not self.fills_context:
            given[self.limit_name] = max_tokens + (THINKING_TOKENS if self.thinks else 0)
        return given

    def after(self, error: openai.APIStatusError) -> Self | None:
        """What to try after this rejection, if anything. Each step gives something up."""
        if error.status_code not in (400, 403, 413, 422, 500, 501):
            return None
        if self.on_trial:
            return self._without(self.on_trial, is_guess=False)
        said = error.response.text.lower()
        named = [name for name in OPTIONAL if name.removesuffix("s") in said]
        if sent := [name for name in named if name not in self.left_out]:
            # An error may also quote the question, or the whole request.
            is_clear = len(named) == 1 and _UNSUPPORTED.search(said) and not _LIMIT.search(said)
            return self._without(sent[0], is_guess=not is_clear)
        if self.limit_name and not self.fills_context:
            if _TOO_MANY.search(said) and ("token" in said or "context" in said):
                return replace(self, fills_context=True)
            if _LIMIT.search(said):
                newer = "max_completion_tokens"
                return replace(self, limit_name=None if self.limit_name == newer else newer)
        # Log-probabilities are the likeliest cause of a rejection that gives none.
        if error.status_code in (400, 422) and not (self.is_proven or "logprobs" in self.left_out):
            return self._without("logprobs", is_guess=True)
        return None

    def with_suspect_back(self) -> Self:
        name, *others = self.suspects
        return replace(self, left_out=self.left_out - {name}, suspects=(*others,), on_trial=name)

    def _without(self, name: str, is_guess: bool) -> Self:
        suspects = (*self.suspects, name) if is_guess else self.suspects
        return replace(self, left_out=self.left_out | {name}, suspects=suspects, on_trial=None)
