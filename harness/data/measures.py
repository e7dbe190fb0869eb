"""Benchmarks whose published figures come from another measure than our strict score."""

import re

MEASURES = {
    r"mmbench|ccbench|circular": "circular evaluation, which asks in every order of the choices",
    r"chartqa|plotqa": "relaxed accuracy, which lets a number be 5% off",
    r"docvqa|info(graphics?)?vqa|st-?vqa": "ANLS, which gives credit for a near spelling",
    r"ocrbench": "whether the reply contains the gold",
    r"(?<!video.)mme(?!.realworld|.cot)|hallusion.?bench|mmvp": "accuracy on groups of questions",
    r"math.?(vista|verse|vision)|blink": "the accuracy of answers that a model extracts",
    r"mmmu": "accuracy with a random choice for each reply that it cannot read",
    r"mm-?vet|llava.?(bench|in.the.wild)|vibe.?eval|mmhal|charxiv": "a judge model's grade",
    r"coco\d*.cap(tion)?|nocaps|textcaps|flickr30k": "CIDEr",
}


def own_measure(name: str) -> str:
    """A caveat for the task or file of this name, or nothing."""
    for pattern, measure in MEASURES.items():
        if re.search(f"(?<![a-z])({pattern})(?![a-z])", name.lower()):
            return f"The benchmark's own measure is {measure}. These figures use another."
    return ""
