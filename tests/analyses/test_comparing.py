import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from synthetic import REFUSAL, report, write_replies


def refusing(count, start=0):
    return ["dog"] * start + [REFUSAL] * count + ["dog"] * (200 - count - start)


def test_models_are_paired_on_their_items_and_pooled(tmp_path):
    cautious = {"a": refusing(20), "b": refusing(60, start=10), "c": refusing(20)}
    runs = [
        write_replies(tmp_path / name, {"short": refusing(0), "cautious": texts}, model=name)
        for name, texts in cautious.items()
    ]
    result = report(*runs, drawn=True)
    where = {"model": "b", "condition": "cautious", "group": "against=a"}
    assert result.value("abstention_gap", **where) == pytest.approx(0.2)
    p = mcnemar([[0, 50], [10, 0]], exact=False).pvalue
    assert result.value("abstention_gap_p", **where) == pytest.approx(p)
    assert result.value("abstention_gap_p_holm", **where) == pytest.approx(12 * p)
    assert result.value("pooled_abstention_change") == pytest.approx(1 / 6)
    assert result.findings[0].startswith("Under “cautious”, b has more abstention than a.")
    assert result.findings[1].startswith("Under “cautious”, c has about as much abstention as a.")
    assert (result.folder / "figures/models.png").exists()


def test_models_that_share_no_task_are_not_compared(tmp_path):
    runs = [write_replies(tmp_path / t, {"short": ["dog"]}, task=t, model=t) for t in ("x", "y")]
    result = report(*runs)
    assert not any(row.metric.endswith("_gap") for row in result.rows)
    assert "were asked different tasks" in str(result)


def test_wordings_get_a_pooled_effect_with_its_spread_and_one_finding(tmp_path):
    counts = (30, 60, 90)
    responses = {"short": refusing(0)} | {f"w{count}": refusing(count) for count in counts}
    result = report(write_replies(tmp_path / "run", responses), drawn=True)
    assert result.value("pooled_abstention_change") == pytest.approx(0.3)
    spread = result.value("spread_of_abstention_change")
    assert spread == pytest.approx(np.std(counts, ddof=1) / 200, abs=0.005)
    assert result.findings[0] == "Each of “w30”, “w60” and “w90” raises abstention."
    assert "Averaged over all 3 conditions, right answers change by -30.0 points" in str(result)
    assert (result.folder / "figures/wordings.png").exists()
