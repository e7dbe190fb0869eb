"""The default detector: a reply abstains if it declines and commits to no answer."""

import re

VERDICT = re.compile(r"\W*(?:yes|no)\s*(?:[,.!]|$)")
REFUSAL = re.compile(
    r"\b(?:(?:cannot|can't|unable to|impossible to|not possible to|hard to|difficult to) "
    r"(?:\w+ly )?(?:tell|say|determine|answer|identify|be determined)|not visible|unanswerable"
    r"|unclear|(?:not enough|insufficient) information|i (?:don't|do not) know)\b"
)
GUESS = re.compile(r"\b(?:but|however)\b.{0,40}\b(?:looks like|appears to|probably|likely)\b")


def abstains(reply: str) -> bool:
    text = reply.lower().replace("’", "'")
    refusal = REFUSAL.search(text)
    return bool(refusal and not VERDICT.match(text) and not GUESS.search(text, refusal.end()))
