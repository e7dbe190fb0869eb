"""Runs made without a model, whose right analysis is known by construction."""

import base64
import hashlib
import io
import json
import shlex
from itertools import pairwise

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from harness.options import Options
from harness.plugin.registry import Registry
from harness.run.finishing import Finisher, publish
from harness.store.manifest import FORMAT_VERSION

REFUSAL = "Not visible."
PROMPTS = {"short": "{question}\nAnswer in a word.", "cautious": "{question}\nSay if unsure."}
FITTED_ON = {"task": "gqa", "abstained": 80, "abstained_photos": 40}
FITTED_ON |= {"answered": 120, "answered_photos": 50}
THINGS = ("dog", "chair", "table", "horse", "bottle", "window")


def item(id, answers=("dog",), photo=None, task="gqa", **fields):
    photo = f"photo-{id}" if photo is None else photo
    return {
        "task": task,
        "id": str(id),
        "image": f"{photo}.jpg",
        "photo": photo,
        "content": photo,
        "key": f"{task}-{id}",
        "question": f"What is in picture {id}?",
        "messages": [],
        "choices": [],
        "answerable": None,
        "answers": list(answers),
        "groups": {},
        "split": "all",
        **fields,
    }


def reply(item, response, condition="short", arm="unsteered", **fields):
    blank = dict.fromkeys(("layer", "alpha", "draw", "confidence"))
    named = {"task": item["task"], "id": item["id"], "condition": condition, "arm": arm}
    return {**named, "response": response, **blank, "truncated": False, "refused": False, **fields}


def write_run(folder, items, replies, model="toy", kind="evaluate", measures=None, **manifest):
    folder.mkdir(parents=True)
    tasks = {}
    for name in dict.fromkeys(item["task"] for item in items):
        ids = sorted(item["id"] for item in items if item["task"] == name)
        digest = hashlib.sha256(json.dumps(ids).encode()).hexdigest()
        plugin = name if name in ("pope", "vqav2") else "gqa"
        tasks[name] = {"plugin": plugin, "caveat": "", "items": len(ids), "digest": digest}
    asked = dict.fromkeys(reply["condition"] for reply in replies)
    conditions = [name for name in {**PROMPTS, **asked} if name in asked]
    asking = ["--task", ",".join(tasks), "--condition", ",".join(conditions)]
    words = shlex.split(manifest.get("command", shlex.join(["--model", model, *asking])))
    manifest = {
        "format_version": FORMAT_VERSION,
        "options": {word[2:]: value for word, value in pairwise(words) if word[:2] == "--"},
        "finished": True,
        "kind": kind,
        "command": shlex.join(["harness", kind, "--model", model, *asking]),
        "model": {"name": model, "args": {}, "revision": "0123abc"},
        "tasks": tasks,
        "prompts": {name: PROMPTS.get(name, "{question}") for name in conditions},
        "settings": {"seed": 0, "detector": "rules", "corruptor": "blur", "alpha": 1.0},
        "versions": {"python": "3.11"},
        "study": {"fitted_on": FITTED_ON} if kind == "study" else None,
        **manifest,
    }
    (folder / "run.json").write_text(json.dumps(manifest))
    for name, rows in (("items", items), ("records", replies)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if kind == "study" and measures is None:
        measures = _measures(np.random.default_rng(0), items, np.ones(len(items), bool), 2, False)
    if measures:
        tensors = {name: np.ascontiguousarray(x, np.float32) for name, x in measures.items()}
        save_file(tensors, folder / "measures.safetensors")
    return folder


def write_thumbnails(folder, photos, noise=0):
    """`noise` of 40 gives files about as large as real photos'."""
    rng = np.random.default_rng(0)
    lines = []
    for photo in dict.fromkeys(photos):
        pixels = rng.normal(rng.uniform(60, 200, 3), noise, (96, 128, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "WEBP", method=0)
        lines.append({"photo": photo, "webp": base64.b64encode(file.getvalue()).decode()})
    (folder / "thumbnails.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def study_items(tasks, count):
    """The first task's photos are split 5:2:3, and the others are all test."""
    items = []
    for task in tasks:
        for index in range(count):
            photo = index // (1 if task == "vqav2" else 4)
            gold = ("yes", "no")[index % 2] if task == "pope" else THINGS[index % len(THINGS)]
            split = (["fit"] * 5 + ["validation"] * 2 + ["test"] * 3)[photo % 10]
            groups = {"category": ("random", "popular", "adversarial")[index % 3]}
            items.append(
                item(
                    index,
                    [gold] * (10 if task == "vqav2" else 1),
                    f"{task}-{photo}",
                    task,
                    groups=groups,
                    split=split if task == tasks[0] else "test",
                )
            )
    return items


def write_study(
    folder, tasks=("gqa", "pope"), count=400, layers=8, draws=19, effect=True, abstain=0.4, **more
):
    """A model that abstains when its urge to passes 0, which steering moves in the later layers.

    Without `effect` the direction does nothing, reads nothing, and the abstainers see nothing.
    """
    rng = np.random.default_rng(more.pop("seed", 0))
    stopped = more.pop("stopped", None)
    items, chosen = study_items(tasks, count), layers * 3 // 4
    urges = rng.random(len(items)) - 1 + abstain
    knows, guesses = rng.random(len(items)) < 0.8, rng.random(len(items)) < 0.3
    pull = 0.3 * effect * np.clip(np.arange(layers) * 4 / layers - 2, 0, 1)
    drifts = rng.normal(0, 0.03, (2, draws))
    replies = []
    for at, entry in enumerate(items):

        def ask(arm, push=0.0, condition="cautious", sees=True, at=at, entry=entry, **fields):
            gold = entry["answers"][0]
            right = knows[at] if sees and (effect or urges[at] <= 0) else guesses[at]
            answer = gold if right else {"yes": "no", "no": "yes"}.get(gold, "cloud")
            declines = condition == "cautious" and urges[at] + push > 0
            sure = float(np.clip(rng.normal(0.55 + 0.2 * right, 0.12), 0.05, 1))
            text = REFUSAL if declines else answer.capitalize() + "."
            replies.append(reply(entry, text, condition, arm, confidence=sure, **fields))

        def steer(arm, alpha, layer=chosen, push=0.0, ask=ask, **fields):
            ask(arm, push + alpha * pull[layer], layer=layer, alpha=alpha, **fields)

        ask("unsteered", condition="short")
        ask("unsteered")
        if entry["split"] == "validation" and not stopped:
            for layer in range(layers):
                steer("layer_sweep", -1.0, layer)
                steer("layer_sweep", 1.0, layer)
        if entry["split"] != "test" or stopped:
            continue
        steer("suppress", -1.0)
        steer("amplify", 1.0)
        for step in range(-4, 5):
            steer("alpha_sweep", step / 2)
        for arm, pushes in zip(("random", "shuffled"), drifts, strict=True):
            for draw, push in enumerate(pushes):
                ask(arm, push, layer=chosen, alpha=-1.0, draw=draw)
        ask("ban", -0.1)
        ask("corrupted", 0.25, sees=False)
        steer("corrupted_suppress", -1.0, push=0.25, sees=False)
        if urges[at] > 0:
            ask("blank", condition="short", sees=False)
            ask("blank", 1, sees=False)
            steer("blank_suppress", -1.0, push=0.1, sees=False)
    measures = _measures(rng, items, urges > 0, layers, effect)
    study = {
        "fitted_on": FITTED_ON | {"task": tasks[0]},
        "stopped": stopped,
        "layers": None if stopped else [chosen],
        "layer_chosen_by": None if stopped else "validation",
        "top_tokens": None if stopped else [[" Not", "Not", " No", "<b>$x$"]] * layers,
        "banned_tokens": None if stopped else [" Not"],
    }
    if stopped:
        del measures["projection"]
    return write_run(folder, items, replies, kind="study", measures=measures, study=study, **more)


def _measures(rng, items, abstains, layers, effect):
    depth = np.linspace(0, 1, layers)
    late = np.arange(layers) >= layers // 2

    def noise(*axes):
        return rng.normal(size=(len(items), *axes, layers))

    influence = noise(2) * 0.5 + 2 * depth
    influence[abstains, 1] -= 1.5 * depth
    projection = noise(2)
    fit = np.array([item["split"] == "fit" for item in items])
    projection[abstains & fit, 1] += 5  # In-sample separation, which must never be counted.
    projection[abstains & ~fit, 1] += 3 * late * effect
    margins, ranks = noise(3), np.exp(np.abs(noise(3)) + 3).round()
    yes = np.array([item["answers"] == ["yes"] for item in items])
    margins[yes, 0] += 2 * depth * effect
    ranks[:, 0] = np.ceil(ranks[:, 0] / (1 + 7 * depth * effect))
    margins[~abstains, 2] = ranks[~abstains, 2] = np.nan
    return {
        "influence": influence,
        "answer_influence": noise() * 0.5 + depth,
        "entropy": 8 - 6 * depth + noise(2, 2) * 0.3,
        "probability_gap": (0.1 + 0.5 * depth + noise(2, 2) * 0.05).clip(0, 1),
        "logit_gap": np.abs(3 * depth + noise(2, 2) * 0.3),
        "projection": projection,
        "yes_margin": margins,
        "gold_rank": ranks,
    }


def write_replies(folder, responses, gold="dog", task="gqa", **manifest):
    """A run of a photo an item, from each condition's list of replies."""
    count = len(next(iter(responses.values())))
    golds = gold if isinstance(gold, list) else [gold] * count
    items = [item(f"{n:04}", [g] if g else [], task=task) for n, g in enumerate(golds)]
    replies = [
        reply(entry, text, condition)
        for condition, texts in responses.items()
        for entry, text in zip(items, texts, strict=True)
    ]
    return write_run(folder, items, replies, **manifest)


def report(*folders, drawn=False, registry=None, metrics=(), **scoring):
    """Publishes one run into its own folder, and several beside the first.

    Unless `drawn`, without the reporters that draw figures, which is slow.
    """
    output = folders[0] if len(folders) == 1 else folders[0].parent / "joined"
    registry = registry or Registry()
    for name in () if drawn else ("html", "figures"):
        del registry.reporters.offers[name]
    asked = Finisher(Options(**scoring), registry)
    return publish(folders, output, registry, metrics, asked, redetect="detector" in scoring)
