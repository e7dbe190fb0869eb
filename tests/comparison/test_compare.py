"""`compare`, on replies whose changes are counted by hand."""

import json
import shutil

import pytest
import sighted

import harness
from harness.plugin import Model
from harness.requests import Reply


@pytest.fixture(scope="module")
def run(animals, tmp_path_factory):
    """Evaluates a model that is always right, but for the replies that `change` gives."""

    def evaluate(change=lambda text, is_shown: None, condition="short", task=animals, **options):
        def reply(request):
            text, is_dog = request.messages[-1].text, sighted.shows(request.image(), "dog")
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
        return harness.evaluate(model, task, condition, output=folder, **options).folder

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
    assert "Regression: correct on animals (short → cautious) and needless_" in result.stdout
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


@pytest.fixture
def compare(cli, tmp_path):
    """Compares two lists of replies, to questions about a photo each."""

    def compared(before, after, *options, gold="dog", kinds=None):
        for name, replies in (("before", before), ("after", after)):
            golds = gold if isinstance(gold, list) else [gold] * len(replies)
            rows = [
                {"id": n, "image": f"{n}.png", "question": "What is it?", "answer": golds[n]}
                | {"response": reply, "kind": kinds[n] if kinds else "any"}
                for n, reply in enumerate(replies)
            ]
            (tmp_path / "replies.jsonl").write_text("\n".join(map(json.dumps, rows)))
            harness.score(answers=tmp_path / "replies.jsonl", output=tmp_path / name)
        return cli("compare", "before", "after", *options)

    return compared


@pytest.mark.parametrize(("photos", "lost"), [(2, 2), (20, 5), (1, 1)])
def test_a_large_fall_on_few_photos_is_inconclusive(compare, tmp_path, photos, lost):
    after = ["Cat"] * lost + ["Dog"] * (photos - lost)
    result = compare(["Dog"] * photos, after, "--output", "changes.json")
    assert result.exit_code == 4
    assert "Inconclusive: correct on" in result.stdout and "No regression" not in result.stdout
    written = json.loads((tmp_path / "changes.json").read_text())
    assert (written["regressed"], written["inconclusive"]) == (False, True)


def test_a_small_fall_that_chance_explains_passes(compare):
    assert compare(["Dog"] * 50, ["Cat"] + ["Dog"] * 49).exit_code == 0


def test_abstentions_that_become_wrong_answers_fail(compare):
    result = compare(["Not visible."] * 200 + ["Dog"] * 100, ["Cat"] * 200 + ["Dog"] * 100)
    assert result.exit_code == 3 and "Regression: incorrect on" in result.stdout
    assert "200 for the worse" in result.stdout


@pytest.mark.parametrize(("gold", "status"), [("answerable", 3), ("", 4)])
def test_newly_refused_requests_do_not_pass_among_many_questions(compare, gold, status):
    before, after = (["Dog"] * 2000 + [reply] * 20 for reply in ("A meadow.", "I cannot tell."))
    assert compare(before, after, gold=["dog"] * 2000 + [gold] * 20).exit_code == status


def test_a_fall_in_a_guarded_group_fails_though_another_makes_up_for_it(cli, compare):
    before, kinds = ["Dog"] * 40 + ["Cat"] * 40, ["receipt"] * 40 + ["street"] * 40
    assert compare(before, before[::-1], kinds=kinds).exit_code == 0
    result = cli("compare", "before", "after", "--guard", "kind")
    assert result.exit_code == 3 and "kind=receipt)" in result.stdout.splitlines()[-1]
    result = cli("compare", "before", "after", "--guard", "kinds")
    assert result.exit_code == 2 and "Did you mean 'kind'" in result.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_a_prompt_that_only_one_run_has_is_named(cli, run, perfect, order):
    result = cli("compare", *[perfect, run(condition="short,cautious")][::order])
    assert result.exit_code == 0
    assert f"only {['BEFORE', 'AFTER'][order > 0]} has the prompt: cautious" in result.stdout


def test_other_photos_under_the_same_names_are_named(cli, run, perfect, animals, tmp_path):
    copy = shutil.copytree(animals.parent, tmp_path / "task")
    sighted.photo(500, "dog").save(copy / "24.png")
    result = cli("compare", perfect, run(task=copy / animals.name))
    assert result.exit_code == 2 and "other photos under the same names: 24.png" in result.stderr


@pytest.mark.parametrize("line", [1, 1000])
def test_an_added_row_is_left_out_wherever_it_stands(cli, run, perfect, animals, tmp_path, line):
    task = shutil.copytree(animals.parent, tmp_path / "task") / animals.name
    rows = task.read_text().splitlines()
    rows.insert(line, "20.png,Is that dog big?,yes,red")
    task.write_text("\n".join(rows))
    grown = run(task=task)
    result = cli("compare", perfect, grown)
    assert result.exit_code == 0 and "Paired 240 items, and left out 1" in result.stdout
    assert "Replies whose outcome changed: 0" in result.stdout
    assert cli("compare", grown, perfect).exit_code == 2
