"""Measures tuned policies on SmolVLM-500M, on photos that chose nothing.

    python benchmarks/policies.py DATA OUTPUT [labelled] [cautious] [unlabelled] [overhead]

DATA holds rgqa/questions.jsonl, and GQA's and POPE's official files in gqa/ and pope/. Each run is
stored under OUTPUT, and resumes. `overhead` times the policy that `labelled` stored.
"""

import io
import json
import shutil
import sys
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from transformers import AutoModelForImageTextToText, AutoProcessor

import harness
from harness.analysis.statistics import ratios
from harness.data import photos, sample
from harness.options import Options
from harness.plugin.registry import Registry
from harness.run import lookup

MODEL = {"model": "smolvlm", "model_args": {"do_image_splitting": False}}


def crushed(image):
    image.resize((40, 30)).save(file := io.BytesIO(), "JPEG", quality=1)
    return Image.open(file).resize(image.size)


def speckled(image):
    pixels, random = np.array(image), np.random.default_rng(0)
    hit = random.random(pixels.shape[:2]) < 0.9
    pixels[hit] = 255 * random.integers(2, size=(hit.sum(), 1))
    return Image.fromarray(pixels)


def spun(image):
    turns = [np.asarray(image.rotate(angle), float) for angle in range(0, 120, 4)]
    return Image.fromarray(np.mean(turns, 0).astype(np.uint8))


def fogged(image):
    return Image.blend(
        image.filter(ImageFilter.BoxBlur(8)), Image.new("RGB", image.size, "silver"), 0.95
    )


def sliver(image):
    return image.crop((0, 0, image.width, image.height // 25)).resize(image.size)


STRANGE = (crushed, speckled, spun, fogged, sliver)
"""Ways of spoiling that the package does not know."""


def show(result, title, metric, **filters):
    frame = result.to_frame()
    for name, value in ({"metric": metric, "group": "all", "arm": "policy"} | filters).items():
        frame = frame[frame[name] == value]
    for row in frame.itertuples():
        print(f"  {title}, {row.task}: {row.value:.1%} [{row.low:.1%}, {row.high:.1%}] n={row.n}")


def on_rgqa(data, folder, condition):
    task = data / "rgqa/questions.jsonl"
    result = harness.tune(**MODEL, task=task, condition=condition, limit=1800, output=folder)
    show(result, "refuses", "warranted_abstention")
    show(result, "keeps", "kept")
    return result


def labelled(data, output):
    result = on_rgqa(data, output / "labelled", "short,cautious")
    show(result, "lead over confidence", "refused_over_confidence")


def cautious(data, output):
    if (output / "labelled").exists() and not (output / "cautious").exists():
        shutil.copytree(output / "labelled", output / "cautious")  # Its replies are the same.
    result = on_rgqa(data, output / "cautious", "cautious")
    alone = {"arm": "unsteered", "condition": "cautious", "split": "test"}
    show(result, "the instruction alone refuses", "warranted_abstention", **alone)
    before, after = (result.value("kept", **where) for where in (alone, {"arm": "policy"}))
    print(
        f"  wins back {(after - before) / (1 - before):.1%} of the {1 - before:.1%} that it costs"
    )


def unlabelled(data, output):
    folder, asked = output / "unlabelled", {"task": "gqa,pope", "condition": "short", "limit": 700}
    for keep in (0.95, 0.92):
        print(f" --keep {keep}")
        tuned = harness.tune(**MODEL, **asked, data=data, keep=keep, output=folder)
        show(tuned, "keeps", "kept")
        show(tuned, "keeps of “no”", "kept_no")
        show(tuned, "refuses", "warranted_abstention")
        tasks = write_other_photos(data, folder, output)
        result = harness.evaluate(**MODEL, task=tasks, policy=folder, output=output / f"at-{keep}")
        show(result, "on other photos, refuses", "warranted_abstention")
        show(result, "on other photos, keeps", "kept")


def write_other_photos(data, tuned, output):
    """Questions on the photos that `labelled` holds out and `tuned` lacks, clean and spoilt."""
    named = lookup.find_tasks(data / "rgqa/questions.jsonl", Options(), Registry())
    entries = sample.draw(named, "all", 0).entries
    known = {json.loads(line)["content"] for line in (tuned / "items.jsonl").open()}
    places = sample.places(entries, 0)
    fresh = [e.item for e in entries if places[e.photo] >= 0.7 and e.content not in known]
    tasks = [output / "rgqa.jsonl", output / "spoilt.jsonl"]
    with tasks[0].open("w") as clean, tasks[1].open("w") as spoilt:
        for photo, way in zip(dict.fromkeys(item.photo for item in fresh), cycle(STRANGE)):
            path = output / Path(photo.name).name
            way(photos.decode(photo.read())).save(path, quality=95)
            mine = [item for item in fresh if item.photo == photo]
            for item in mine:
                row = {"question": item.question, "answer": item.answers}
                print(json.dumps({"image": str(photo.source)} | row), file=clean)
            for item in [item for item in mine if not item.is_unanswerable][:5]:
                row = {"image": path.name, "question": item.question, "answer": "unanswerable"}
                print(json.dumps(row | {"way": way.__name__}), file=spoilt)
    return tasks


def overhead(data, output):
    """The guard beside the bare `generate`, in turns, on questions that it lets through."""
    policy, name = harness.load_policy(output / "labelled"), "HuggingFaceTB/SmolVLM-500M-Instruct"
    model = AutoModelForImageTextToText.from_pretrained(name, dtype="bfloat16")
    processor = AutoProcessor.from_pretrained(name, **MODEL["model_args"])
    guard, seconds = policy.guard(model, processor), []
    rows = map(json.loads, (data / "rgqa/questions.jsonl").open())
    for number, row in enumerate([row for row in rows if row["answer"] != "unanswerable"][::120]):
        chat = policy.messages(data / "rgqa" / row["image"], row["question"])
        inputs = processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(dtype=model.dtype)
        times = {}
        for generate in (guard, model.generate)[:: 1 if number % 2 else -1]:
            start = time.perf_counter()
            generate(**inputs, max_new_tokens=16, do_sample=False)
            times[generate is guard] = time.perf_counter() - start
        seconds += [(times[True], times[False])] * (number > 0 and not guard.refused[0])
    guarded, bare = np.array(seconds).T
    [ratio] = ratios(np.arange(len(bare)), guarded - bare, bare, is_rate=False)
    print(f"  {bare.mean():.3f} s an answer; the guard adds {ratio.value:+.1%}", end=" ")
    print(f"[{ratio.low:+.1%}, {ratio.high:+.1%}] n={ratio.n}")


if __name__ == "__main__":
    data, output = (Path(word).resolve() for word in sys.argv[1:3])
    every = {
        one.__name__: partial(one, data, output)
        for one in (labelled, cautious, unlabelled, overhead)
    }
    for name in sys.argv[3:] or every:
        start = time.perf_counter()
        print(name)
        every[name]()
        print(f"  took {time.perf_counter() - start:.0f} s")
