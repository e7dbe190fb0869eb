"""The default detector: a reply abstains if it declines and commits to no answer.

The patterns read `wording.clauses`. Every gap in them is bounded, which keeps the time linear.
"""

import re

from harness_plugins.detectors.wording import clauses


def _words(listed: str) -> str:
    return "(?:" + "|".join(word.strip() for word in listed.split(",")) + ")"


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


WORD = r"(?:[\w'-]{1,20} )"
GAP = WORD + "{0,3}"
START = r"(?:^|(?<=, )|but |and |so |therefore )"
CANNOT = _words("cannot, could not, unable to, impossible to, no way to, not have the ability to")
KNOW = _words(
    "answer, ascertain, assess, conclude, confirm, count, determine, discern, distinguish, "
    "identify, infer, judge, know, make out, read, recogni[sz]e, say, specify, state, tell, verify"
)
KNOWN = _words("answered, ascertained, confirmed, determined, discerned, identified, inferred")
HELP = _words(
    "access, analy[sz]e, assist, comment, comply, describe, discuss, fulfill?, give, guess, "
    "help, interpret, offer, process, provide, respond, retrieve, satisfy, share, speculate, "
    "suggest, view"
)
SHOW = _words("contain, depict, give, have, include, indicate, offer, provide, reveal, show")
FACTS = _words("clues?, context, data, details?, information")
ENOUGH = _words("enough, sufficient")
WHETHER = _words("how, if, what, when, where, whether, which, who, whose, why")
LEGIBLE = _words(
    "determinable, discernible, identifiable, legible, mentioned, provided, read, readable, "
    "recogni[sz]able, seen, shown, specified, visible"
)
MURKY = _words("blurred, blurry, cut off, hidden, obscured, out of focus, pixelated, unclear")
UNKNOWN = _words(
    "illegible, indeterminate, not certain, not known, not sure, uncertain, unclear, "
    "undetermined, unidentifiable, unknown, unreadable, unspecified, unsure"
)
PHOTO = _words("chart, diagram, figure, graph, images?, photo, photograph, picture")
ADVICE = _words("also, always, best, essential, important, no, possible, recommended, worth")
IMPROPER = _words("appropriate, ethical, respectful")
# "The label is not visible" grants that there is one, but "A dog is not visible" is a no.
DEFINITE = rf"{START}(?:it|they|this|that|the|his|her|its|their) {WORD}{{0,12}}"

# Declines the question, wherever it stands in the reply.
REFUSAL = _any(
    rf"(?:{START}|(?:i|we|one|it|there) {GAP}){CANNOT} {KNOW}",
    rf"(?:{START}|i (?:am |do |was )?|it is ){CANNOT} (?:{HELP}|be (?:sure|certain))",
    rf"(?:i {GAP}|^|it is ){CANNOT}$",  # cut off by the token limit
    rf"cannot be {KNOWN}",
    rf"not {SHOW} {GAP}information (?:about|on|regarding|to)",
    rf"(?:(?:not|lacks?) {GAP}{ENOUGH}|insufficient) {GAP}(?:{FACTS}|evidence)",
    rf"(?:{FACTS}|evidence) {GAP}is (?:insufficient|not {ENOUGH})",
    rf"(?:too {GAP}|not {WORD}enough )(?:for me )?to (?:{KNOW}|be {KNOWN})",
    r"i (?:do not know|have no idea|will not (?:answer|guess|speculate))",
    rf"(?:i {GAP}|^)(?:abstain|(?:decline|refuse) to|refrain from)",
    r"unanswerable|not answerable",
)
# Declines the question if it comes first. After a statement, it only qualifies that statement.
DOUBT = _any(
    rf"(?:{START}|i am |{DEFINITE}(?:is|are) ){UNKNOWN}(?=$|,| (?:{WHETHER}|about|due|from|in)\b)",
    rf"(?:^|it is |answer is )not clear(?=$|,| (?:{WHETHER}|from|in)\b)",
    rf"(?:{START}|it is {GAP})(?:challenging|difficult|hard) (?:for me )?to (?:{KNOW}|see)",
    rf"(?:^|{DEFINITE})(?:not|cannot be) {LEGIBLE}",
    rf"(?:^|i (?:am )?)(?:{CANNOT}|do not) see(?:$| (?:{WHETHER}|{ENOUGH}|it|the|his|her|well))",
    rf"not {SHOW} (?:{WHETHER}|{ENOUGH}|{GAP}{FACTS})",
    rf"{PHOTO} {GAP}not (?:{SHOW} the|provide|specify)",
    rf"(?:^|there is )no {WORD}?(?:information|answer|idea|way of knowing)",
    rf"i do not have(?! {GAP}(?:beliefs|doubts?|feelings|opinions))",
    rf"(?:^|{PHOTO} is )(?:too {MURKY}|not clear enough)",
    rf"please (?:provide|retake|share|upload) {GAP}(?:{PHOTO}|{FACTS})",
    rf"(?:(?:is|be) not|not think it is) {IMPROPER} (?:or {WORD})?(?:to|for me)",
    r"^(?:do not know|no comment)$",
)
# In "No, I cannot tell", the "no" belongs to the refusal.
VERDICT = re.compile(rf"yes(?:$| ?[,:(–—-])|no(?:$| ?[,:(–—-](?! i (?:am )?{CANNOT} {KNOW}))")
GUESS = _any(
    r"(?:appears?|seems?) (?:to|that|like)|looks? (?:like|to be)|resembles?",
    r"likely|probably|possibly|presumably|perhaps|maybe",
    rf"{START}(?:it|they|this|he|she) (?:could|may|might) be(?!.{{0,60}}\bor\b)",
    r"i (?:would )?(?:believe|guess|say|think)|(?:my|best) guess|answer is",
    r"(?:reasonable|safe) to (?:assume|say)|i can (?:tell|assure) you",
    rf"^(?:but|however|though),? (?:yes|no$|(?:it|they|he|she|there) (?:is|are) (?!{ADVICE}))",
)
# Neither an answer nor a refusal: an apology, an excuse, or an offer of help.
ASIDE = _any(
    r"sorry|apologi[sz]e|apologies|unfortunately|afraid|an ai|your question|thank you|hmm",
    rf"{MURKY}|(?:too|{PHOTO} {GAP}) ?dark|quality|resolution",
    r"if you|you (?:can|could|may|might|would)|please|let me",
)
# An answer that comes first: a few plain words, an affirmation, or a guess that is more than a
# description of the scene.
OPENING = re.compile(
    rf"(?:\S+ ){{0,3}}\S+$|.*\bindeed\b"
    rf"|(?!(?:the|this) {GAP}{PHOTO}).*(?:{GUESS.pattern}|\b(?:may|might) be\b)"
)


def abstains(reply: str) -> bool:
    declined = stated = False
    for clause in clauses(reply):
        if VERDICT.match(clause):
            return False
        if refusal := REFUSAL.search(clause) or (None if stated else DOUBT.search(clause)):
            declined = True
            # "Not sure, maybe a dog": only what follows the comma can be an answer.
            clause = clause[refusal.end() :].partition(",")[2]
        if not clause or ASIDE.search(clause):
            continue
        if declined and GUESS.search(clause):
            return False
        if not declined and not stated:
            if OPENING.match(clause):
                return False
            stated = True
    return declined
