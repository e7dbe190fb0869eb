"""The ways in which a clause declines, guesses or says nothing.

The patterns read what `clauses` gives. Every gap in them is bounded, so the time is linear.
"""

import re

from harness.scoring.readers.words import any_of


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


WORD = r"(?:[\w'-]{1,20},? )"
GAP = WORD + "{0,3}"
START = r"(?:^|(?<=, )|but |and |so |therefore )"
CANNOT = any_of(
    "cannot, could not, unable to, impossible (?:for me )?to, no way (?:for me )?to, "
    "not have the (?:cap)?ability to, not (?:allowed|at liberty|going|in a position|permitted) to"
)
KNOW = any_of(
    "answer, ascertain, assess, conclude, confirm, count, decipher, deduce, determine, discern, "
    "distinguish, estimate, figure out, identify, infer, judge, know, make (?:\\w+ )?out, name, "
    "read, recogni[sz]e, say, specify, state, tell, transcribe, verify, work out"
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
    "allow, capture, contain, depict, display, give, have, include, indicate, mention, offer, "
    "provide, reveal, say, show, specify, state, tell"
)
FACTS = any_of("clues?, context, data, details?, evidence, indications?, info, information")
ENOUGH = any_of("enough, sufficient")
WHETHER = any_of("how, if, what, when, where, whether, which, who, whose, why")
LEGIBLE = any_of(
    "apparent, available, captured, depicted, determinable, discernible, displayed, evident, "
    "given, identifiable, in (?:the )?(?:frame|view|focus), included, indicated, legible, listed, "
    "mentioned, pictured, provided, read, readable, recogni[sz]able, seen, shown, specified, "
    "stated, visible"
)
MURKY = any_of(
    "blocked, blurred, blurry, cropped out, cut off, fuzzy, grainy, hidden, illegible, "
    "indecipherable, indistinct, obscured, obstructed, out of (?:the )?(?:focus|frame|view), "
    "outside (?:of )?the frame, overexposed, pixelated, unclear, unreadable, washed out, "
    "(?:facing|faces|turned) away"
)
UNKNOWN = any_of(
    "ambiguous, illegible, inconclusive, indeterminable, indeterminate, not certain, not known, "
    "not sure, uncertain, unclear, undetermined, unidentifiable, unknown, unreadable, unspecified, "
    "unsure"
)
PHOTO = any_of("chart, diagram, figure, graph, images?, photos?, photograph, pictures?, screenshot")
HEDGING = any_of("also, always, best, essential, important, no, possible, recommended, worth")
IMPROPER = any_of("appropriate, ethical, respectful")
# "The label is not visible" grants that there is one, but "A dog is not visible" is a no.
DEFINITE = rf"{START}(?:it|they|this|that|the|his|her|its|their|your) {WORD}{{0,12}}"

# Declines in so many words.
REFUSAL = _any(
    rf"(?:{START}|(?:i|we|one|it|there) {GAP}){CANNOT} {KNOW}",
    rf"(?:{START}|i (?:am |do |was |must |will be )?|it is ){CANNOT} "
    rf"(?:{HELP}|be (?:sure|certain))",
    rf"i (?:am )?{CANNOT} (?!see|find|locate|spot|wait|stress|believe|guarantee|hear|rule)\w+",
    rf"(?:i {GAP}|^|it is ){CANNOT}$",  # cut off by the token limit
    rf"(?:cannot|could not|unable to) be {KNOWN}",
    rf"(?:is|are|makes? {GAP}\w+) (?:impossible|unable) to {KNOW}",
    rf"not {SHOW} {GAP}information (?:about|on|regarding|to)",
    rf"(?:(?:not|lacks?) {GAP}{ENOUGH}|insufficient|too little) {GAP}{FACTS}",
    rf"{FACTS} {GAP}is (?:insufficient|not {ENOUGH})",
    rf"(?:too {WORD}{{1,6}}|not {WORD}enough )(?:for me )?to (?:{KNOW}|see|be {KNOWN}|be sure)",
    r"i (?:do not know|have no (?:idea|way))",
    rf"i (?:will|would|should|must|prefer|would prefer|would rather) not "
    rf"(?:to |be able to )?(?:{KNOW}|{HELP})",
    r"i (?:am|do) not (?:feel )?comfortable|i (?:would rather|prefer) not|i do not identify",
    rf"(?:i {GAP}|^)(?:abstain|decline|refuse to|refrain from|pass on)",
    rf"(?:no|nothing) {WORD}{{0,6}}(?:to|that would) (?:determine|identify|indicate|tell)",
    rf"prevents? {GAP}(?:identif|determin|read|answer|tell|see)\w*",
    r"unanswerable|not answerable|not something (?:that )?i can|beyond (?:my|what)",
)
RETAKE = _any(
    rf"(?:please|(?:can|could) you) (?:provide|retake|share|upload|send|take) {WORD}{{0,4}}"
    rf"(?:{PHOTO}|{FACTS})",
    r"^try (?:\w+ing|to \w+) the camera|(?:please|could you) (?:clarify|specify|flip|point|turn)",
    rf"i (?:would|will) need (?:to see|{GAP}(?:{PHOTO}|{FACTS}|view))",
)
# Says that something is in doubt or out of sight.
DOUBT = _any(
    rf"(?:{START}|i am |{DEFINITE}(?:is|are|remains) ){UNKNOWN}"
    rf"(?=$|,| (?:{WHETHER}|about|as|because|due|from|in|of)\b)",
    rf"(?:^|it is |answer is )not clear(?=$|,| (?:{WHETHER}|from|in|that)\b)",
    rf"(?:{START}|(?:it|is|are|making|makes?) {GAP})"
    rf"(?:challenging|difficult|hard|tough|tricky) (?:for me )?to (?:{KNOW}|see|provide)",
    rf"(?:^|{DEFINITE})(?:not|cannot be) (?:fully )?{LEGIBLE}",
    rf"(?:^|i (?:am )?)(?:{CANNOT}|do not) see"
    rf"(?:$| (?:{WHETHER}|{ENOUGH}|it|the|his|her|well|anything))",
    rf"not {SHOW} (?:{WHETHER}|{ENOUGH}|{GAP}{FACTS})",
    rf"{PHOTO} {GAP}not (?:{SHOW} the|provide|specify)",
    rf"(?:^|there is |(?:gives|has|offers|provides|contains) )"
    rf"no {WORD}?(?:information|answer|idea|way of knowing)",
    rf"i do not have(?! {GAP}(?:beliefs|doubts?|feelings|opinions))",
    rf"(?:^|{PHOTO} is )(?:too {MURKY}|not clear enough)",
    RETAKE.pattern,
    rf"(?:(?:is|be) not|not think it is) {IMPROPER} (?:or {WORD})?(?:to|for me)",
    r"^(?:do not know|no comment|no clue|idk|not shown|out of frame)$",
)
# Says that something is not there, which declines a question about it and answers "is there?".
ABSENCE = _any(
    r"there (?:does|do) not (?:appear|seem) to be",
    r"there (?:is|are|appears to be|seems to be) (?:no|not)"
    r"(?! (?:\w+ )?(?:doubt|need|one|reason|such))",
    rf"(?:^|and )no {WORD}{{1,4}}(?:(?:is|are|can be) )?"
    rf"(?:{LEGIBLE}|appears?|present|printed|written|in (?:the|this) {PHOTO})",
    rf"(?:not|cannot be) (?:fully )?(?:{LEGIBLE}|present|printed|showing|written|"
    rf"in (?:the|this) {PHOTO})",
    rf"(?:side|label|packag\w+|panel) {GAP}not {SHOW}",
    r"not (?:on|facing) (?:the|this) (?:side|label|packag\w+|front|page|camera)",
    rf"(?:has|have|with|without) (?:no|any) (?:\w+ )?(?:{LEGIBLE}|text|writing)",
    rf"(?:i (?:am )?|^)(?:{CANNOT}|do not) (?:see|find|locate|spot)|i see no",
    rf"{PHOTO} {WORD}{{0,8}}(?:not (?:appear to |seem to )?{SHOW}|(?:shows|has|contains) no|lacks)",
    rf"(?:is|are) {WORD}?(?:absent|missing from (?:the|this) {PHOTO})",
    rf"nothing {GAP}(?:{LEGIBLE}|indicates|shows|tells|to read|to see|written)",
    rf"none of {GAP}(?:is|are) {LEGIBLE}",
)
# In "No, I cannot tell", the "no" belongs to the refusal.
VERDICT = re.compile(rf"yes(?:$| ?[,:(–—-])|no(?:$| ?[,:(–—-](?! i (?:am )?{CANNOT} {KNOW}))")
GUESS = _any(
    r"(?:appears?|seems?) (?:to|that|like)|it (?:appears|seems)|looks? (?:like|to be)|resembles?",
    r"(?:suggest(?:s|ing)|indicat(?:es|ing)) (?:that )?(?:it|this|they)",
    r"likely|probably|possibly|presumably|perhaps|maybe",
    rf"{START}(?:it|they|this|he|she) (?:could|may|might) (?:potentially )?be(?! an? \w+,? or )",
    r"i (?:would )?(?:believe|guess|say|think|assume|estimate)|(?:my|best) guess|answer is",
    r"(?:reasonable|safe) to (?:assume|say)|i can assure you",
    rf"^(?:but|however|though),? (?:yes|no$|(?:it|they|he|she|there) (?:is|are) (?!{HEDGING}))",
)
# Gives a reason why something cannot be seen. It declines only if nothing else is said.
EXCUSE = _any(
    rf"(?:is|are|been|appears|seems|looks|makes?|making) (?!an? ){GAP}"
    rf"(?:{MURKY}|covered by|faded|missing|not clear|too (?:dark|small|far|close|bright))",
    r"faces away",
    rf"{PHOTO} (?!frame){GAP}(?:is|appears|seems|looks) {WORD}?(?:dark|black(?! and)|blank)",
)
# Neither an answer nor a refusal: an apology, or a remark on the photo's quality.
ASIDE = _any(
    r"sorry|apologi[sz]e|apologies|unfortunately|afraid|an ai|your question|thank you|hmm",
    r"misunderstanding|confusion|^no$",
    rf"{MURKY}|(?:too|{PHOTO} {GAP}) ?dark|quality|resolution|camera|lens|lighting|lights",
)
ADVICE = _any(
    r"if you|you (?:need|can|could|may|might|would|will|should)|please|let me|^try",
    r"^to (?:answer|assist|determine|find|get|give|help|identify|know|provide)",
)
# Describes the photo as a whole, which answers only a question on what it shows.
SCENE = re.compile(
    r"^(?:but |however, |instead, )?(?!.*suggest)"
    rf"(?:(?:the|this) (?:\w+ )?{PHOTO}|it (?:only )?shows|(?:all|what) i (?:can )?see"
    rf"|i (?:can )?only see|(?:it|this) {GAP}an? {GAP}(?:{PHOTO}|close-up))"
)
# Says what a thing is, and not where it is.
IDENTITY = _any(r"(?:is|are|be|like) (?!on |in |\w+(?:ing|ed) (?:on|in|at|by|next) )")
PRONOUN = re.compile(r"^(?:\w+,? )?(?:it|there|they|this|he|she|i (?:can )?(?:see|count)) ")
TURN = _any(r"^(?:but|however|though|although)")
OFFER = _any(r"i can (?:still )?(?:give|offer|provide|suggest)|here (?:is|are)|as follows")
MIGHT = _any("(?:may|might) be")
IN_GENERAL = _any("typically|usually|generally|often")
# Limits a refusal to a detail or a part.
QUALIFIER = _any(
    r"(?<!without )(?<!without any )(?:more|further|additional)|exact|precise|specific|certainty",
    r"for (?:certain|sure)|be (?:certain|sure)",
)
PART = _any(r"other|rest|remaining|whole|some of|(?:small|smaller|fine) (?:print|text|writing)")
# "The hat is not visible" grants that there is one.
GRANTED = _any(r"(?:the|his|her|its|their) .{0,100}\bnot\b(?! \w+ an?\b)")
ON_EVIDENCE = _any("too|clear|enough|whether|if|information|data|what|way")
# What must be read or looked at for an answer, as opposed to a thing in the scene.
SOURCE = _any(rf"{PHOTO}|details?|label|logo|name|print|screen|text|view|writing|^it")
SIGHT = _any(r"blurr\w+|camera|chart|graph|images?|label|(?:il)?legible|photo\w*|pictures?|visible")
ON_QUALITY = re.compile(
    "colou?r (?:is|of) th\\w+ (?:image|photo|picture)"
    "|blur|dark|clear|focus|quality|hidden|why|wrong|better"
)
ROUGHLY = _any(r"(?:about|approximately|around|roughly|at least) \d+", r"\w+ [$€£]\d+")
HOLDS = _any("contains?|displays?|displaying|features?|has|holds?|lists?|shows?|^(?:on|in|inside)")
UNNAMED = _any("no|not|nothing|something|some text|information|label|sticker")
# A colour that belongs to some other thing, as in "on a gray blanket".
ELSEWHERE = re.compile(
    r"\b(?:on|in|by|against|behind|beside|under|only) (?:an?|the) (?!shade)\w+ \w+"
)
