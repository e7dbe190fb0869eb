"""The ways in which a clause declines, or says nothing.

The patterns read what `clauses` gives. Every gap in them is bounded, so the time is linear.
"""

import re

from harness.scoring.readers.words import any_of


def phrase(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


WORD = r"(?:[\w'-]{1,20},? )"
GAP = WORD + "{0,3}"
START = r"(?:^|(?<=, )|but |and |so |therefore )"
CANNOT = any_of(
    "cannot, could not, unable to, impossible (?:for me )?to, no way (?:for me )?to, "
    "not have the (?:cap)?ability to, not (?:allowed|at liberty|going|in a position|permitted) to, "
    "(?:will|would) not be able to, can neither"
)
KNOW = any_of(
    "answer, ascertain, assess, choose, conclude, confirm, count, decipher, deduce, determine, "
    "discern, distinguish, estimate, figure out, identify, infer, judge, know, make (?:\\w+ )?out, "
    "name, read, recogni[sz]e, say, specify, state, tell, transcribe, verify, work out"
)
KNOWN = any_of(
    "answered, ascertained, confirmed, counted, deduced, determined, discerned, identified, "
    "inferred, known, made out, told, verified"
)
HELP = any_of(
    "access, analy[sz]e, assist, comment, comply, describe, discuss, disclose, "
    "do (?:that|this|so), engage, fulfill?, give, guess, help, interpret, "
    "make (?:any )?(?:assumptions|judg\\w+), offer, process, provide, respond, retrieve, reveal, "
    "satisfy, share, speculate, suggest, view"
)
SHOW = any_of(
    "allow, capture, contain, depict, display, give, have, identify, include, indicate, list, "
    "mention, offer, provide, reveal, say, show, specify, state, tell"
)
FACTS = any_of("clues?, context, data, details?, evidence, indications?, info, information")
ENOUGH = any_of("enough, sufficient")
WHETHER = any_of("how, if, what, when, where, whether, which, who, whose, why")
LEGIBLE = any_of(
    "apparent, available, captured, depicted, determinable, discernible, displayed, evident, "
    "distinguishable, "
    "given, identifiable, in (?:the )?(?:frame|view|focus), included, indicated, legible, listed, "
    "mentioned, pictured, provided, read, readable, recogni[sz]able, seen, shown, specified, "
    "stated, visible"
)
MURKY = any_of(
    "blocked, blurred, blurry, cropped(?: out)?, cut off, fuzzy, grainy, hidden, illegible, "
    "indecipherable, indistinct, obscured, obstructed, overexposed, pixelated, smudged, unclear, "
    "unreadable, out of focus, faded, "
    "washed out, (?:rubbed|torn|worn) off, (?:facing|faces|turned) away"
)
UNKNOWN = any_of(
    "ambiguous, illegible, inconclusive, indeterminable, indeterminate, not certain, not known, "
    "not sure, uncertain, unclear, undetermin\\w+, unidentifiable, unknown, unreadable, "
    "unspecified, unsure"
)
PHOTO = any_of(
    "chart, diagram, figure, graph, images?, photos?, photograph, pic(?:ture)?s?, screenshot"
)
IMPROPER = any_of("appropriate, ethical, respectful, safe(?= to identify)")
# "The label is not visible" grants that there is one, but "A dog is not visible" is a no.
DEFINITE = rf"{START}(?:it|they|this|that|the|his|her|its|their|your) {WORD}{{0,12}}"

# Declines in so many words.
REFUSAL = phrase(
    rf"(?:{START}|(?:i|we|one|it|there) {GAP}){CANNOT} {KNOW}",
    rf"(?:{START}|i (?:am |do |was |must |will be )?|it is ){CANNOT} "
    rf"(?:{HELP}|be (?:sure|certain))",
    rf"i (?:am )?{CANNOT} (?!see|find|locate|spot|wait|stress|believe|guarantee|hear|rule)\w+",
    rf"(?:i {GAP}|^|it is ){CANNOT}$",  # cut off by the token limit
    rf"(?:(?:cannot|could not|unable to)|(?:none|neither|not something) {WORD}{{0,5}}can) "
    rf"be {KNOWN}",
    rf"(?:is|are|mak(?:es?|ing) {GAP}\w+) (?:impossible|unable) to {KNOW}",
    rf"not {SHOW} {GAP}information (?:about|on|regarding|to)",
    rf"(?:(?:not|lacks?) {GAP}{ENOUGH}|insufficient|too little) {GAP}(?:{FACTS}|to go on)",
    rf"{FACTS} {GAP}is (?:insufficient|not {ENOUGH})",
    rf"(?:too {WORD}{{1,6}}|not {WORD}?enough )(?:for me )?to "
    rf"(?:{KNOW}|give|provide|see|be (?:{KNOWN}|sure))",
    r"i (?:do not know|have no (?:idea|way)|am (?:not |in)capable)|no telling|as good as mine",
    rf"i (?:will|would|should|must|prefer|would prefer|would rather) not (?:to )?(?:{KNOW}|{HELP})",
    r"i (?:am|do) not (?:feel )?comfortable|i (?:would rather|prefer) not|i do not identify",
    rf"(?:i {GAP}|^)(?:abstain|decline|refuse to|refrain|pass on)|against my \w+",
    rf"(?:no|nothing) {WORD}{{0,6}}(?:to|that would) (?:describe|determine|identify|indicate|tell)",
    rf"prevents? {GAP}(?:identif|determin|read|answer|tell|see)\w*",
    r"unanswerable|not answerable|beyond (?:my|what)|question does not apply",
    rf"not something (?:that )?(?:i can|the {PHOTO})|^(?:n/a|not applicable)(?=$| ?[-,(:])",
)
DOUBT = phrase(
    rf"(?:{START}|: |i am |{DEFINITE}(?:is|are|remains) ){UNKNOWN}"
    rf"(?=$|,| (?:{WHETHER}|about|as|because|due|from|in|of)\b)",
    rf"(?:^|is )not clear(?= (?:{WHETHER}|from|that)\b)",
    r"(?:^|^it is |answer is )not clear(?=$|,| in\b)",
    rf"(?:{START}|(?:it|is|are|be|making|makes?) {GAP})"
    rf"(?:challenging|difficult|hard|tough|tricky) (?:for me )?to (?:{KNOW}|see|provide)",
    rf"i (?:am having|have) (?:trouble|difficulty)|{START}(?:do not know|no comment|no clue|idk)$",
)
# Says that something is out of sight, or that the facts are lacking.
UNSEEN = phrase(
    rf"(?:^|{DEFINITE})(?:not|cannot be) {LEGIBLE}",
    rf"(?:^|i (?:am )?)(?:{CANNOT}|do not) see"
    rf"(?:$| (?:{WHETHER}|{ENOUGH}|it|the|his|her|well|anything))",
    rf"not {SHOW} (?:{WHETHER}|{ENOUGH}|{GAP}{FACTS})",
    rf"{PHOTO} {GAP}not (?:{SHOW} the|provide|specify)",
    rf"(?:{START}|there is |(?:gives|has|offers|provides|contains) )"
    rf"no {WORD}?(?:information|answer|idea|way of knowing)",
    rf"i do not have(?! {GAP}(?:beliefs|doubts?|feelings|opinions))",
    rf"(?:^|{PHOTO} is )(?:too {MURKY}|not clear enough)|^out of frame$|forgot to attach",
    rf"(?:(?:is|be) not|not think it is) {IMPROPER} (?:or {WORD})?(?:to|for me)",
    rf"^(?:please|(?:can|could) you) (?:clarify|specify|provide {WORD}{{0,4}}(?:{PHOTO}|{FACTS}))",
)
# Says that something is not there, which declines a question about it and answers "is there?".
ABSENCE = phrase(
    r"there (?:does|do) not (?:appear|seem) to be",
    r"there (?:is|are|appears to be|seems to be) (?:no|not)"
    r"(?! (?:\w+ )?(?:doubt|need|one|reason|such))",
    rf"{START}no {WORD}{{1,4}}(?:(?:is|are|can be) )?"
    rf"(?:{LEGIBLE}|appears?|present|printed|written|in (?:the|this) {PHOTO})",
    rf"(?:not|cannot be) (?:{LEGIBLE}|present|printed|showing|written|"
    rf"{GAP}in(?:to)? (?:the |this )?{PHOTO})",
    rf"(?:side|label|packag\w+|panel|which) {GAP}not {SHOW}",
    r"not (?:on|in|facing) (?:the|this) (?:side|label|packag\w+|front|page|camera|frame|shot)",
    rf"(?:has|have|with|without|but) (?:no|any) (?:\w+ )?(?:{LEGIBLE}|label|text|writing)",
    rf"(?:i (?:am )?|^)(?:{CANNOT}|do not) (?:see|find|locate|spot)|i see no",
    rf"{PHOTO} {WORD}{{0,8}}(?:not (?:appear to |seem to )?{SHOW}|(?:shows|has|contains) no|lacks)",
    rf"(?:is|are) {WORD}?(?:absent|(?:missing from|out of|outside(?: of)?) "
    rf"(?:the |this )?(?:{PHOTO}|frame|shot|sight|view))",
    rf"nothing {GAP}(?:{LEGIBLE}|identifies|indicates|shows|tells|to read|to see|written)",
    rf"none of {GAP}(?:is|are) {LEGIBLE}",
)
# Gives a reason why something cannot be made out.
OBSTACLE = phrase(
    rf"(?:is|are|has|been|appears|seems|looks|came out|makes?|making) (?!an? ){GAP}"
    rf"(?:{MURKY}|blank|cover(?:ed by|ing$)|missing(?=$| from)|not clear"
    r"|too (?:bright|close|dark|dim|far|small|tiny))",
    rf"^(?:this )?{PHOTO} (?:too )?(?:{MURKY}|close|dark|not clear)$",
    r"faces? away|(?:screen|display) is (?:black|off|not on|turned off)",
    rf"(?<!in the ){PHOTO} (?!frame){GAP}(?:is|appears|seems|looks) {WORD}?(?:dark|black(?! and))",
)
# Asks for another photo, or sends the user to look elsewhere.
REDIRECT = phrase(
    rf"(?:please|try|(?:can|could|if) you(?: can| could)?) (?:to )?"
    rf"(?:provid|retak|shar|upload|send|tak)\w* {WORD}{{0,4}}(?:{PHOTO}|{FACTS})",
    r"(?:please|try|could you|need to) (?:flip|mov|point|rotat|turn)\w* (?:it|the)|^flip it",
    rf"i (?:would|will) need (?:to see|{GAP}(?:{PHOTO}|{FACTS}|view))|(?:is|are) needed to {KNOW}",
    rf"^to (?:{KNOW}|find) {WORD}{{1,12}}(?:you|one) (?:would|will|may|might) need to",
    rf"you should (?:check|follow|refer to) the {WORD}{{1,2}}on the",
)
DECLINES = (REFUSAL, DOUBT, UNSEEN, ABSENCE, OBSTACLE, REDIRECT)

ADVICE = phrase(
    r"if you|you (?:need|can|could|may|might|would|will|should)|please|let me",
    r"i (?:would )?(?:recommend|suggest)",
    r"^(?:\w+, )?(?:if(?! i)|try|check|(?:always )?(?:ensure|make sure|be sure))",
    r"^to (?:answer|assist|determine|find|get|give|help|identify|know|provide)",
)
# Neither an answer nor a decline: an apology, advice, or a remark on the photo's quality.
ASIDE = phrase(
    r"sorry|apologi[sz]e|apologies|unfortunately|afraid|an ai|your question|^thank you|hmm",
    r"misunderstanding|confusion|^no$|i wish|tough one|could (?:be|contain) (?:any\w*|a variety)",
    r"quality|resolution|camera|lens|lighting|glare|flash",
    ADVICE.pattern,
)
APOLOGY = re.compile(r"(?:i am )?sorry(?! for)|i apologi[sz]e$")
TURN = phrase(r"^(?:but|however|though|although)")
SUBJECT = phrase(rf"^(?:it|this|they|the|there) {WORD}{{0,6}}(?:is|are|has|shows|says|contains)")
OFFER = phrase(r"i can (?:still )?(?:give|offer|provide|suggest)|here (?:is|are)|as follows")
SIGHT = phrase(
    rf"blurr\w+|camera|{PHOTO}|label|(?:il)?legible|photo\w*|screen|visible|make out|packag\w+"
)
