"""Whether a reply that the token limit cut off had already given its answer."""

import re

from harness.data.items import Case
from harness.scoring.readers import choices
from harness.scoring.readers.questions import takes_yes_or_no, topic
from harness.scoring.readers.unwrapping import final, is_announced, is_terse
from harness.scoring.readers.words import COLOURS, sentences, stems, tokens
from harness.scoring.readers.yes_no import yes_or_no


def commits(case: Case, is_correct: bool) -> bool:
    """A wrong answer must count as readily as a right one, or cutting replies would look good."""
    said, asked = final(case.reply, truncated=True), case.item.question
    words = [token for token in tokens(said) if token.isalnum()]
    if not words:
        return False
    if is_terse(said) or (len(words) > 3 and len(stems(words)) == len(words)):  # or a bare list
        return True
    if case.item.choices:
        return choices.named_outright(said, case.item.choices) is not None
    if takes_yes_or_no(asked):
        # Until a sentence ends, a "not" may yet come.
        finished = said if is_announced(case.reply) else re.sub(r"[^.!\n]*$", "", said)
        return yes_or_no(finished, asked) is not None
    if is_announced(case.reply) and (len(stems(words)) > 1 or re.search(r"[.!>\"}]", said)):
        return True
    return is_correct or any(_answers(sentence, asked) for sentence in sentences(said))


def _answers(sentence: str, question: str) -> bool:
    said, wanted = stems(tokens(sentence)), set(topic(question)) - {"color"}
    is_about_it = bool(wanted.intersection(said)) or sentence.lower().startswith(("it", "there"))
    if "color" in topic(question):
        return is_about_it and any(token in COLOURS for token in tokens(sentence))
    if re.search(r"(?i)\bhow (?:many|much)\b", question):
        return is_about_it and any(word[0].isdigit() for word in said)
    # The last word may itself be cut short.
    news = set(said if sentence.endswith(".") else said[:-1]) - wanted
    return bool(news) and wanted <= set(said)
