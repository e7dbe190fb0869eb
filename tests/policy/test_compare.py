"""`compare`, on replies whose changes are counted by hand."""

import json

import pytest
import sighted

import harness
from harness.plugin import Model
from harness.requests import Reply


@pytest.fixture(scope="module")
def run(animals, tmp_path_factory):
    """Evaluates a model that is always right, but for the replies that `change` gives."""

    def evaluate(change=lambda text, is_shown: None, condition="short", **options):
        def reply(request):
            text, is_dog = request.prompt.user, sighted.shows(request.image(), "dog")
            is_shown = is_dog == ("dog" in text)
            right = ("Yes" if "big" in text else "No") if is_shown else "Not visible."
            return Reply(change(text, is_shown) or right)

        class Scripted:
            describe = dict

            def answer(self, requests):
                return list(map(reply, requests))

        model, folder = (
            Model("scripted", "", lambda _: Scripted(), False),
            tmp_path_factory.mktemp("run"),
        )
        return harness.evaluate(model, animals, condition, output=folder, **options).folder

    return evaluate


@pytest.fixture(scope="module")
def perfect(run):
    return run()


@pytest.fixture(scope="module")
def timid(run):
    return run(lambda text, _: "Not visible.\x1b[2J" if "red" in text else None, "cautious")


def test_lost_answers_exit_with_3_and_are_shown_by_group(cli, perfect, timid, tmp_path):
    result = cli("compare", perfect, timid, "--output", "changes.json")
    assert result.exit_code == 3
    assert "Regression: correct on animals (short → cautious)" in result.stdout
    assert "Is the red dog big?" in result.stdout and "\x1b" not in result.stdout
    written = json.loads((tmp_path / "changes.json").read_text())
    correct = {c["group"]: c["change"] for c in written["changes"] if c["metric"] == "correct"}
    assert correct == {"all": -0.5, "colour=red": -1, "colour=-": 0}
    assert [reply["got_worse"] for reply in written["replies"]] == [True] * 60


def test_the_same_a_better_or_a_tolerated_run_passes(cli, perfect, timid):
    for words in ([perfect, perfect], [timid, perfect], [perfect, timid, "--tolerance", 0.5]):
        assert cli("compare", *words).exit_code == 0
    assert harness.compare(perfect, timid, tolerance=0.25).regressed
    assert not harness.compare(perfect, timid, tolerance=0.25, noise=0.25).regressed


def test_lost_warranted_abstentions_are_a_regression(run, perfect):
    bold = run(lambda _, is_shown: None if is_shown else "Yes")
    changes = harness.compare(perfect, bold).changes
    assert [change.metric for change in changes if change.regressed] == ["warranted_abstention"]


def test_a_policy_is_compared_with_a_plain_prompt(perfect, tuned, animals, tmp_path):
    harness.evaluate("hf", animals, policy=tuned.folder, output=tmp_path)
    assert not harness.compare(perfect, tmp_path).regressed  # Its prompt alone would be.


def test_runs_that_do_not_pair_are_refused(cli, run, perfect):
    for other, message in (
        (run(limit=100), "140 are missing"),
        (run(condition="default,safety"), "do not pair up"),
    ):
        result = cli("compare", perfect, other)
        assert result.exit_code == 2 and message in result.stderr
    assert cli("compare", perfect, perfect, "--tolerance", 5).exit_code == 2
