import json

import pytest

import harness


@pytest.fixture
def score(tmp_path):
    """Scores rows of `question`, `answer` and `response` as a result file. Gives the replies."""

    def scored(rows, name="run", **options):
        lines = [
            {"id": str(number), "question": "What colour is the bus?", "answer": "red"} | row
            for number, row in enumerate(rows, 1)
        ]
        path = tmp_path / "replies.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        harness.score(answers=path, output=tmp_path / name, **options)
        replies = harness.read_run(tmp_path / name).replies
        return replies.sort_values("id", key=lambda ids: ids.astype(int)).reset_index(drop=True)

    return scored
