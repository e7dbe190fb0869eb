"""lmms-eval's seconds a POPE question at several batch sizes, as JSON. It has its own environment:

pip install lmms-eval==0.7.3 'filelock<4'

Only its generation is timed, on SmolVLM-500M in bfloat16 with one tile a photo.
"""

import json
import random
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from lmms_eval.models.chat import huggingface
from PIL import Image
from transformers import AutoModelForImageTextToText

QUESTIONS, BATCH_SIZES = 32, (1, 8, 16)


def messages(row):
    photo = Image.open(Path(sys.argv[1], "images", row["image"])).convert("RGB")
    text = f"{row['text']}\nAnswer the question using a single word or phrase."
    content = [{"type": "image", "url": photo}, {"type": "text", "text": text}]
    return [{"role": "user", "content": content}]


class OneTile:
    """The wrapper passes a flat list of images and empty videos, which SmolVLM does not take."""

    def __init__(self, processor):
        self.processor, self.apply_chat_template = processor, processor.apply_chat_template
        self.batch_decode = processor.batch_decode
        processor.tokenizer.padding_side = "left"

    def __call__(self, text, images, videos, audios, **settings):
        nested = [[image] for image in images]
        return self.processor(text=text, images=nested, do_image_splitting=False, **settings)


def main():
    files = sorted(Path(sys.argv[1]).glob("*.json"))
    rows = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    huggingface.AutoModel = AutoModelForImageTextToText  # It would pick the model without a head.
    model = huggingface.Huggingface("HuggingFaceTB/SmolVLM-500M-Instruct", "cpu", "cpu")
    model.processor = OneTile(model.processor)
    model.task_dict = {"pope": {"test": random.Random(0).sample(rows, QUESTIONS)}}
    settings = {"max_new_tokens": 32, "temperature": 0}
    requests = [
        SimpleNamespace(args=("", messages, settings, i, "pope", "test")) for i in range(QUESTIONS)
    ]
    model.generate_until(requests[:1])
    seconds = {}
    for model.batch_size_per_gpu in BATCH_SIZES:
        start = time.perf_counter()
        replies = model.generate_until(requests)
        seconds[model.batch_size] = (time.perf_counter() - start) / QUESTIONS
        if not all(reply.text.strip().startswith(("Yes", "No")) for reply in replies):
            sys.exit(f"lmms-eval's replies are not yes or no: {replies}")
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
