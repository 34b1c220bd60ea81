"""The page, the summary, figures.csv and findings.json give the same numbers."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from setsc.report.corpus import CorpusReport
from setsc.report.figures import findings_json, write_figures, write_summary
from tests.planted import Model, months
from tests.support import read_csv

SIZE = 1500


@settings(max_examples=12)
@given(st.integers(0, 999), st.booleans(), st.booleans(), st.booleans(), st.sampled_from([1, 5]))
def test_every_output_has_the_same_figures(seed, has_blanks, has_copies, has_weights, skill):
    random = np.random.default_rng(seed)
    model = Model(random, [0.1, 0.3, 0.02], skill)
    month = np.arange(SIZE) % 4
    truth = model.truth(SIZE)
    truth[(month == 2) & (random.random(SIZE) < 0.4), 0] = True
    texts = np.array([f"text {n}" for n in range(SIZE)], object)
    p = model.probabilities(truth)
    if has_copies:
        texts[2:122:4], p[2:122:4] = "Win a prize", [0.99, 0.01, 0.01]
    texts[has_blanks & (random.random(SIZE) < 0.2)] = ""
    columns = {"month": months(month), "region": random.choice(["A", "B"], SIZE)}
    columns |= {"weight": random.uniform(1, 3, SIZE)} if has_weights else {}
    result = model.classified(truth, list(texts), p, **columns)
    report = CorpusReport("", result)
    write_summary(Path("summary.csv"), result)
    write_figures(Path("figures.csv"), report)
    page = report.page()

    figures = {
        (row["figure"], row["label"], row["group"]): row for row in read_csv(Path("figures.csv"))
    }
    by_month = {}
    for row in read_csv(Path("summary.csv")):
        for split in ("month", "region"):
            for key in ("share", "estimated_share"):
                if theirs := figures.get((key, row["label"], row[split])):
                    ours = float(row[f"{key}_by_{split}"])
                    assert float(theirs["value"]) == pytest.approx(ours, abs=1e-4)
        best = float(row["estimated_share_by_month"] or row["share_by_month"])
        by_month[row["label"], row["month"]] = best
        shown = {f"{row['month']}: {best + slip:.1%}" for slip in (-1e-4, 1e-4)}
        assert any(each in page for each in shown)
    for finding, own in zip(findings_json(report), result.findings, strict=True):
        if own.split == 0 and len(own.groups) == 1:
            assert finding["share"] == by_month[finding["label"], finding["group"]]
            count = figures["count", finding["label"], finding["group"]]["value"]
            assert finding["count"] == float(count)
            assert "prize" not in finding["words"]


def test_a_weak_labels_parts_agree_with_its_whole():
    model = Model(np.random.default_rng(0), [0.14], skill=0.2, stretch=8)
    result = model.by("month", [0.14] * 4)
    parts = [result.shares.of(0, group) for group in result.splits[0].groups.values()]
    assert not any(part.interval for part in parts)
    assert np.mean([part.best for part in parts]) == pytest.approx(result.shares.of(0).best)
