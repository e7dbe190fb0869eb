"""What a reply finally says: without its reasoning, its wrapping and its small talk.

Abstention and correctness are both judged on this one reading.
"""

import re
from functools import lru_cache

from harness.scoring.readers.words import CACHED, any_of

MAX_CHARACTERS = 6000
"""Of a longer reply, the start and the end are read."""

_THOUGHT = any_of("think, thinking, thoughts?, reason, reasoning, analysis, scratchpad, rationale")
_REASONING = re.compile(
    rf"(?P<opens>[<◁\[](?:\w+:)?{_THOUGHT}[>▷\]]|<\|begin_of_thought\|>|<\|channel\|>analysis)"
    rf"|(?P<closes>[<◁\[]/(?:\w+:)?{_THOUGHT}[>▷\]]|<\|end_of_thought\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal)"
    r"|(?=<answer>)",
    re.IGNORECASE,
)
_TAG = any_of("answer, final[_ ]?answer, final, conclusion, response, output, result")
_BRACED = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
_MARKED = re.compile(
    rf"[<\[]{_TAG}[>\]]((?:(?![<\[]/?{_TAG}[>\]]).)*)"
    rf"|\\boxed{_BRACED}"
    r"|<\|begin_of_(?:box|solution)\|>((?:(?!<\|).)*)",
    re.IGNORECASE | re.DOTALL,
)
_FIELD = re.compile(r"""["']([\w ]{1,30})["']\s*:\s*("(?:[^"\\]|\\.)*"?|'[^']*'|\[.*?\]|[\w.-]+)""")
_STYLED = re.compile(rf"\\(?:boxed|text|mathrm|mathbf|textbf){_BRACED}")
_MARKUP = re.compile(
    r"```\w*|</?[a-z|][\w|]{0,30}>|\\[()\[\]]|[*`]"
    r"|\x1b\[[\d;]*[A-Za-z]"  # a terminal's codes
    r"|(?<!\w)_+|_+(?!\w)|^[ \t]*(?:#+|>)[ \t]*"
    r"|(?:(?<=\n)|^(?=1.*\n2)) *\d{1,2}[.)] (?=\D)|(?<=^step) \d+",  # a list's numbers
    re.IGNORECASE | re.MULTILINE,
)

# A reply's sections, by their headings or JSON keys. The earlier a name, the surer the answer.
_ANSWERS = (
    r"(?!no )(?:\w+ )?answer|final (?:response|value|result)|correct (?:option|choice)",
    "conclusion|verdict|response|result|output|reply|prediction|assistant",
)
_WORKINGS = rf"{_THOUGHT}|explanation|justification|evidence|observations?|confidence|note|question"
_HEADING = re.compile(
    rf"(?:^|(?<=[.!?:] ))[ \t]*(?:[-•] )?({'|'.join(_ANSWERS)}|{_WORKINGS})"
    r"[ \t]*(?:[:\uff1a]|[-–—] |$)",
    re.IGNORECASE | re.MULTILINE,
)

_COURTESY = any_of(
    "sure(?: thing)?, ok(?:ay)?, certainly, of course, absolutely, alright, well, hm+, oh, got it, "
    r"h(?:i|ello)(?: there)?, understood, no (?:problem|worries), \w+ question, thanks?[\w ]*, "
    r"(?:i'd be |i'm )?(?:happy|glad) to [\w ]+, (?:yes\W )?i can help[\w ]*, here is the answer"
)
_OPENERS = re.compile(rf"(?:{_COURTESY} ?[.!,:—–]+\s*)+", re.IGNORECASE)

_SENTENCE = r"(?:(?<=[.!?] )|(?<=\n))"
_ALOUD = re.compile(
    rf"(?:^|{_SENTENCE})(?:so,? )?(?:let me (?!know)|let's|let us|(?:i|we) (?:need to|will|should)"
    r"|i'll|first,|step:|the (?:user|question) (?:is )?(?:ask|want)|wait\b|hmm)"
    rf"|^(?:to (?:answer|determine|find|figure)|(?:{_WORKINGS}):)|\bat first\b|\binitially\b",
    re.IGNORECASE,
)
_ANSWER_IS = re.compile(
    r"(?:^|[.!?,:\n] ?|(?<!n[o']t )\b(?:so|thus|therefore|hence|but|and|think|believe|say|that) )"
    r"(?:the |my )?(?:(?!this|that|other|each|n)\w+ ){0,2}(?:answer|option|choice|final value)"
    r"(?: here| to (?:\w+ ){1,2}question)? (?:is|would be|should be|must be)\b:?\s*+(?=\S)"
    r"(?!based|because|derived|supported|\.)|答案(?:应该)?[是为\uff1a:]+\s*",
    re.IGNORECASE,
)
_RETRACTS = re.compile(
    rf"(?:{_SENTENCE}|(?<=[,—…] )|(?<=—))(?:(?:no|oh|but),? )?"
    r"(?:wait|actually|on second thoughts?|on reflection|correction)[,:.!—…]+\s*(?=\w)"
    r"|\b(?:at first|initially|i (?:first )?thought)\b.{0,200}?[,.] (?:but|however),? ",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(
    rf"(?:{_SENTENCE}|(?<=, ))(?:but )?(?:so|therefore|thus|hence|in (?:conclusion|summary|short)"
    r"|i(?:'ll| will) go with|(?:that|this|which) means)\b[,:]? (?!let|i need)",
    re.IGNORECASE,
)


@lru_cache(CACHED)
def without_reasoning(reply: str) -> str:
    """A chat template may have opened the reasoning, and a token limit may have left it open."""
    kept: list[str] = []
    start, is_open = 0, False
    for mark in _REASONING.finditer(reply):
        if mark["opens"] and not is_open:
            kept.append(reply[start : mark.start()])
        elif mark["closes"] and not is_open:
            kept.clear()
        if mark[0] or is_open:
            start, is_open = mark.end(), bool(mark["opens"])
    if not start:
        return reply
    return " ".join([*kept, "" if is_open else reply[start:]]).strip()


def unwrapped(reply: str) -> str:
    """The plain text of the part that is set apart as the answer, or else of the whole."""
    return _answer_part(reply)[0]


@lru_cache(CACHED)
def final(reply: str, truncated: bool = False) -> str:
    """`unwrapped`, from where it concludes or takes back what it first said.

    It is empty if the reply was cut off while it was still thinking aloud.
    """
    text, is_marked = _answer_part(reply)
    announced = [found.end() for found in _ANSWER_IS.finditer(text)]
    ends = announced + [found.end() for found in _RETRACTS.finditer(text)]
    if (thinks_aloud := not is_marked and _ALOUD.search(text)) and not announced:
        ends += [found.end() for found in _CONCLUDES.finditer(text)]
    if truncated and thinks_aloud and not announced and not is_terse(text):
        return ""
    return text[max(ends, default=0) :]


def is_announced(reply: str) -> bool:
    """Whether the reply itself says which part of it is the answer."""
    text, is_marked = _answer_part(reply)
    return is_marked or bool(_ANSWER_IS.search(text))


def is_terse(text: str) -> bool:
    """Whether a text opens with a bare answer, such as "Red." or "No, because…"."""
    opening = re.match(r"((?:\S+ ){0,2}?\S+?)[.!\n](?:\s|$)|(?:yes|no)[,:]", text, re.IGNORECASE)
    return bool(opening) and not _ALOUD.match(text)


@lru_cache(CACHED)
def _answer_part(reply: str) -> tuple[str, bool]:
    """Also whether the reply marked that part, by a tag, a JSON key or a heading."""
    text = without_reasoning(reply).replace("’", "'").replace("\r\n", "\n").strip()
    if len(text) > MAX_CHARACTERS:
        text = f"{text[: MAX_CHARACTERS // 2]}\n{text[-MAX_CHARACTERS // 2 :]}"
    text = re.split(r"(?i)\n\s*(?:question|q|user|human):", text)[0]  # It may go on to a new turn.
    if marked := list(_MARKED.finditer(text)):
        # What is marked in the working gives way to a closing answer.
        rest = _plain(text[marked[-1].end() :])
        is_replaced = _ANSWER_IS.search(rest) or re.search(r"(?i)\banswer:\s*\S", rest)
        text = rest if is_replaced else marked[-1][marked[-1].lastindex or 0]
    field = _from_json(text)
    text = _plain(text if field is None else field)
    section = _from_sections(text)
    text = (text if section is None else section).strip()
    if opener := _OPENERS.match(text):
        text = text[opener.end() :] or text
    return text, bool(marked) or field is not None or section is not None


def _plain(text: str) -> str:
    return _MARKUP.sub("", _STYLED.sub(r"\1", _STYLED.sub(r"\1", text))).strip()


def _from_json(text: str) -> str | None:
    """Read by pattern, since a reply's JSON is often cut off, or is Python's."""
    fields = [(key.replace("_", " "), _value(value)) for key, value in _FIELD.findall(text)]
    if "{" not in text or not fields:
        return None
    if (answer := _surest(fields)) is not None or not re.match(r"(```\w*)?[\s\[]*\{", text):
        return answer
    return ". ".join(value for key, value in fields if not re.fullmatch(_WORKINGS, key.lower()))


def _value(written: str) -> str:
    if written in ("null", "None", '""'):
        return "no answer"
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), written)
    return text.strip("[]").strip("\"'").replace("\\n", "\n").replace("\\", "")


def _from_sections(text: str) -> str | None:
    opening, *parts = _HEADING.split(text)
    sections = list(zip(parts[::2], parts[1::2], strict=True))
    answer = _surest(sections)
    if answer is None and sections and is_terse(opening):  # "Red.\nExplanation: ..."
        return opening
    return answer


def _surest(sections: list[tuple[str, str]]) -> str | None:
    for names in _ANSWERS:
        if found := [text for name, text in sections if re.fullmatch(names, name.lower())]:
            return found[-1]
    return None
