"""lm-eval's tasks on our adapters."""

import json
import os
import subprocess
import sys

import oracle
import pytest
import tiny
import torch

from harness.data.messages import single_turn

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ResourceWarning")]
QUESTIONS = [
    "Be careful. A big dog? Say it in one word, please:",
    "Be careful. A big red cat? Say it in one word:",
]

TASK = """
task: {name}
dataset_path: json
dataset_kwargs: {{data_files: {{test: "{data}"}}, cache_dir: "{cache}"}}
test_split: test
output_type: {kind}
doc_to_text: "{tag}{{{{question}}}}"
doc_to_target: answer
target_delimiter: ""
"""
EXTRAS = {
    "multiple_choice": 'doc_to_choice: ["Yes", "No", "Unanswerable"]\n'
    "metric_list: [{metric: acc}]\n",
    "generate_until": "generation_kwargs: {until: ['.'], max_gen_toks: 4, do_sample: false}\n"
    "metric_list: [{metric: exact_match}]\n",
}


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm-eval")
    rows = [{"question": q, "answer": a} for q, a in zip(QUESTIONS, ("Yes", "No"), strict=True)]
    (folder / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "photos.py").write_text("import tiny\ndef load(doc):\n    return [tiny.photo(0)]\n")
    for kind, extra in EXTRAS.items():
        for medium, tag in (("text", ""), ("image", "<image>")):
            name = f"{medium}_{kind}"
            text = TASK.format(
                name=name, data=folder / "data.jsonl", cache=folder / "cache", kind=kind, tag=tag
            )
            photo = "doc_to_image: !function photos.load\n" if tag else ""
            (folder / f"{name}.yaml").write_text(text + extra + photo)
    return folder


def evaluate(lm, tasks, **settings):
    import lm_eval
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=str(tasks), include_defaults=False)
    results = lm_eval.simple_evaluate(lm, tasks=manager.all_tasks, task_manager=manager, **settings)
    return {name: [s["filtered_resps"] for s in done] for name, done in results["samples"].items()}


@pytest.mark.parametrize("templated", [False, True])
def test_tasks_run_steered_and_unsteered(checkpoint, studied, tasks, templated):
    from harness.bridge import HarnessLM

    model = {"pretrained": str(checkpoint("planted")), "dtype": "float32"}
    for steer, first in ((None, "Unanswerable"), (studied.folder, "Yes")):
        samples = evaluate(HarnessLM(**model, steer=steer), tasks, apply_chat_template=templated)
        for medium in ("text", "image"):
            assert samples[f"{medium}_generate_until"] == [[first], ["No"]]
            greedy = [is_greedy for _, is_greedy in samples[f"{medium}_multiple_choice"][0]]
            assert greedy == [choice == first for choice in ("Yes", "No", "Unanswerable")]


def test_log_likelihoods_equal_the_stock_models(checkpoint, load):
    from lm_eval.api.instance import Instance

    from harness.bridge import HarnessLM

    adapter, lm = load("qwen3"), HarnessLM(pretrained=str(checkpoint("qwen3")), dtype="float32")
    tail = adapter.tokenizer.encode(" a dog.")

    def stock(inputs):
        inputs = {
            k: torch.nn.functional.pad(v, (0, len(tail)), value=k == "attention_mask")
            if k in ("input_ids", "attention_mask", "mm_token_type_ids")
            else v
            for k, v in inputs.items()
        }
        inputs["input_ids"][0, -len(tail) :] = torch.tensor(tail)
        labels = inputs["input_ids"].clone()
        labels[0, : -len(tail)] = -100
        return -len(tail) * adapter.model(**inputs, labels=labels).loss.item()

    photo = tiny.photo(0)
    requests = [("What is it?", " a dog."), ("<image>What is it?", " a dog.", {"visual": [photo]})]
    scores = lm.loglikelihood([Instance("loglikelihood", {}, args, 0) for args in requests])
    text = adapter.tokenizer("What is it?", return_tensors="pt")
    expected = (
        stock(text),
        stock(oracle.stock_inputs(adapter, single_turn("What is it?", lambda: photo))),
    )
    assert [score for score, _ in scores] == pytest.approx(expected, abs=1e-3)
    [rolling] = lm.loglikelihood_rolling([Instance("loglikelihood_rolling", {}, (" a dog.",), 0)])
    assert rolling == pytest.approx(stock(adapter.tokenizer("<s>", return_tensors="pt")), abs=1e-3)


def test_the_command_hands_over_to_lm_eval(cli, checkpoint, studied, tasks, monkeypatch):
    monkeypatch.setattr(sys, "argv", sys.argv)
    args = f"pretrained={checkpoint('planted')},steer={studied.folder},alpha=-1"
    where = ["--include_path", tasks, "--tasks", "image_generate_until"]
    result = cli("lm-eval", "--model", "harness", "--model_args", args, *where)
    assert result.exit_code == 0
    [row] = [line for line in result.stdout.splitlines() if "exact_match" in line]
    assert "1" in [cell.strip() for cell in row.split("|")[6:]]


RANK = """
import json, sys
import lm_eval, torch
from lm_eval.tasks import TaskManager
from harness import bridge

devices, options = [], bridge.ModelOptions
def on_the_cpu(args, dtype, device):
    devices.append(device)
    torch.cuda.is_available = really
    return options(args, dtype, "cpu")
really, bridge.ModelOptions = torch.cuda.is_available, on_the_cpu
torch.cuda.is_available = lambda: True

lm = bridge.HarnessLM(pretrained=sys.argv[1], dtype="float32", device="cuda:0")
generate, asked = lm.generate_until, []
lm.generate_until = lambda requests: asked.extend(requests) or generate(requests)
manager = TaskManager(include_path=sys.argv[2], include_defaults=False)
results = lm_eval.simple_evaluate(lm, tasks=["text_generate_until"], task_manager=manager)
samples = results["samples"]["text_generate_until"] if results else []
print(json.dumps([devices, len(asked), [sample["filtered_resps"] for sample in samples]]))
lm.group.close()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named for Linux")
def test_ranks_choose_their_own_device_and_share_the_requests(checkpoint, tasks, tmp_path):
    meeting = {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    meeting["HARNESS_RENDEZVOUS"] = (tmp_path / "meeting").as_uri()
    command = [sys.executable, "-c", RANK, checkpoint("planted"), tasks]
    ranks = [
        subprocess.Popen(command, env=os.environ | meeting | {"RANK": rank}, stdout=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        said = [json.loads(rank.communicate(timeout=300)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert said == [[["auto"], 1, [["Unanswerable"], ["No"]]], [["auto"], 1, []]]
