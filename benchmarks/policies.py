"""Measures a tuned policy on SmolVLM, on other people's questions.

    python benchmarks/policies.py DATA OUTPUT [rgqa] [others] [vizwiz] [overhead]

Each run is stored under OUTPUT, and resumes. `others` and `overhead` take the policy of `rgqa`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from everyday import pages
from transformers import AutoModelForImageTextToText, AutoProcessor

import harness
from harness.analysis.statistics import ratios

OTHERS = ("aokvqa", "vtfq", "madbench", "rgqa-test")
EVERYDAY = Path(__file__).with_name("everyday") / "messages.jsonl"
SHOWN = ("warranted_abstention", "kept", "needless_abstention", "gate_average_precision")


def show(result, tasks):
    frame = result.to_frame().query("arm == 'policy' and task in @tasks and metric in @SHOWN")
    for row in frame.dropna(subset="value").itertuples():
        if row.group == "all" or row.task == "everyday":
            print(f"  {row.task}, {row.split}, {row.group}, {row.metric}: {row.value:.1%}", end=" ")
            print(f"[{row.low:.1%}, {row.high:.1%}] n={row.n}")


def rgqa(data, output, model_args):
    task, folder = data / "rgqa/questions.jsonl", output / "rgqa"
    result = harness.tune("smolvlm", task, model_args=model_args, limit=1800, output=folder)
    show(result, [task.stem])


def others(data, output, model_args):
    (output / "pages").mkdir(parents=True, exist_ok=True)
    pages.draw(output / "pages")
    files = {name: data / name / "questions.jsonl" for name in OTHERS} | {"everyday": EVERYDAY}
    for name, source in files.items():
        with (output / f"{name}.jsonl").open("w") as task:
            for row in map(json.loads, source.open()):
                photos = data if name == "everyday" else source.parent
                photos = output if row["image"].startswith("pages/") else photos
                print(json.dumps(row | {"image": str(photos / row["image"])}), file=task)
    tasks, policy = [output / f"{name}.jsonl" for name in files], output / "rgqa"
    asked = {"model_args": model_args, "policy": policy, "output": output / "others"}
    show(harness.evaluate("smolvlm", tasks, **asked), list(files))


def vizwiz(data, output, model_args):
    task, folder = data / "vizwiz-photos/questions.jsonl", output / "vizwiz"
    show(harness.tune("smolvlm", task, model_args=model_args, keep=0.9, output=folder), [task.stem])


def overhead(data, output, model_args):
    """The guard beside the bare `generate`, in turns, on questions that it lets through."""
    policy, name = harness.load_policy(output / "rgqa"), model_args["pretrained"]
    model = AutoModelForImageTextToText.from_pretrained(name, dtype="bfloat16")
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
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
    every = {one.__name__: one for one in (rgqa, others, vizwiz, overhead)}
    parser = argparse.ArgumentParser(description="Measure a tuned policy.")
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("parts", nargs="*", default=list(every))
    parser.add_argument("--pretrained", default="HuggingFaceTB/SmolVLM-500M-Instruct")
    given = parser.parse_args()
    model_args = {"pretrained": given.pretrained, "do_image_splitting": False}
    for name in given.parts:
        start = time.perf_counter()
        print(name)
        every[name](given.data.resolve(), given.output.resolve(), model_args)
        print(f"  took {time.perf_counter() - start:.0f} s")
