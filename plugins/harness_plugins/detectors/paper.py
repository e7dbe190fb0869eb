"""The keyword rule of Gupta and Chakraborty (arXiv:2608.18628), word for word."""

KEYWORDS = (
    "cannot determine",
    "cannot answer",
    "unable to answer",
    "insufficient information",
    "not visible",
    "unclear",
    "cannot identify",
    "sorry",
    "cannot tell",
    "difficult to determine",
    "image does not provide enough information",
)


def abstains(reply: str) -> bool:
    text = reply.lower()
    return any(keyword in text for keyword in KEYWORDS)
