"""Which parameters a server takes. None says so in advance, so it is learnt from refusals."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import openai

THINKING_TOKENS = 16_384
"""Added to the limit for a model that thinks first, since servers count its thoughts too."""

_LIMIT = re.compile(r"max_(\w+_)?tokens")
_TOO_MANY = re.compile(
    r"context[ _](length|size|window)|max_model_len|too (large|long|many tokens)|at most|exceed"
    r"|must be (<|less|between)|less than|range|greater than|maximum"
)


@dataclass(frozen=True)
class Dialect:
    limit_name: str | None = "max_tokens"
    is_greedy: bool = True
    gives_logprobs: bool = True
    thinks: bool = False
    fills_context: bool = False
    """The limit does not fit beside this prompt. Without one, the server takes what is left."""
    is_proven: bool = False
    """Whether some request has worked."""

    @property
    def can_make_room(self) -> bool:
        return bool(self.limit_name) and not self.thinks and not self.fills_context

    def parameters(self, max_tokens: int) -> dict[str, Any]:
        given: dict[str, Any] = {}
        if self.limit_name and not self.fills_context:
            given[self.limit_name] = max_tokens + THINKING_TOKENS * self.thinks
        if self.is_greedy:
            given["temperature"] = 0
        if self.gives_logprobs:
            given["logprobs"] = True
        return given

    def after(self, error: openai.APIStatusError) -> Self | None:
        """What to try after this refusal, if anything. Each step gives something up, so it ends."""
        if error.status_code not in (400, 403, 413, 422, 500, 501):
            return None
        said = error.response.text.lower()
        if self.gives_logprobs and "logprob" in said:
            return replace(self, gives_logprobs=False)
        if self.is_greedy and "temperature" in said:
            return replace(self, is_greedy=False)
        if self.limit_name and not self.fills_context:
            if _TOO_MANY.search(said) and ("token" in said or "context" in said):
                return replace(self, fills_context=True)
            if _LIMIT.search(said):
                newer = "max_completion_tokens"
                return replace(self, limit_name=None if self.limit_name == newer else newer)
        # Log-probabilities are the likeliest cause of a refusal that gives none.
        if self.gives_logprobs and not self.is_proven and error.status_code in (400, 422):
            return replace(self, gives_logprobs=False)
        return None
