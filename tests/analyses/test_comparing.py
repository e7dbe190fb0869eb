import pytest
from statsmodels.stats.contingency_tables import mcnemar
from synthetic import REFUSAL, report, write_replies


def refusing(count, start=0):
    return ["dog"] * start + [REFUSAL] * count + ["dog"] * (200 - count - start)


def test_models_are_paired_on_their_items(tmp_path):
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
    assert "b has more abstentions than a" in result.findings[0]
    assert any("c has about as many abstentions as a" in one for one in result.findings)
    assert (result.folder / "figures/models.png").exists()


def test_models_that_share_no_task_are_not_compared(tmp_path):
    runs = [write_replies(tmp_path / t, {"short": ["dog"]}, task=t, model=t) for t in ("x", "y")]
    result = report(*runs)
    assert not any(row.metric.endswith("_gap") for row in result.rows)
