"""Findings, weights and outcomes, against a planted truth."""

import numpy as np
import pytest

from setsc.data.labels import Label
from setsc.report.corpus import reasons_for
from tests.planted import Model, months

USUAL = [0.05, 0.3, 0.01, 0.1]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def named(result):
    return sorted((f.label, f.kind, f.groups[0], f.groups[-1]) for f in result.findings)


@pytest.mark.parametrize(
    ("column", "rates", "expected"),
    [
        ("month", [4, 44, 4], [("spike", "2026-02", "2026-02")]),
        ("month", [4, 4, 4, 20, 20, 4, 4, 4], [("spike", "2026-04", "2026-05")]),
        ("month", [20, 20, 4, 20, 20], [("dip", "2026-03", "2026-03")]),
        ("month", [4, 4, 4, 20, 20, 20], [("rise", "2026-04", "2026-06")]),
        ("month", [4, 4, 4, 15], [("spike", "2026-04", "2026-04")]),
        ("month", [20, 4, 4, 4], [("spike", "2026-01", "2026-01")]),
        ("month", [20, 20, 4, 4], [("fall", "2026-03", "2026-04")]),
        (
            "month",
            [25, 4, 4, 4, 20, 20],
            [("rise", "2026-05", "2026-06"), ("spike", "2026-01", "2026-01")],
        ),
        (
            "month",
            [4, 4, 40, 4, 4, 4, 25, 25, 25],
            [("rise", "2026-07", "2026-09"), ("spike", "2026-03", "2026-03")],
        ),
        ("region", [5, 20], [("higher", "g1", "g1")]),
        ("region", [5, 50, 5, 16], [("higher", "g1", "g1"), ("higher", "g3", "g3")]),
        ("region", [20, 20, 5, 20, 45], [("higher", "g4", "g4"), ("lower", "g2", "g2")]),
    ],
)
def test_each_change_is_named_for_what_it_is(random, column, rates, expected):
    found = [named(Model(random, USUAL).by(column, np.array(rates) / 100)) for _ in range(20)]
    assert found.count([(0, *each) for each in expected]) >= 17


@pytest.mark.parametrize(("periods", "size"), [(4, 2000), (12, 700)])
def test_a_slow_rise_is_one_finding_that_says_so(random, periods, size):
    runs = [
        Model(random, USUAL).by("month", np.linspace(0.04, 0.2, periods), size) for _ in range(20)
    ]
    found = [[(f.label, f.kind, f.is_gradual, f.groups[-1]) for f in r.findings] for r in runs]
    assert found.count([(0, "rise", True, f"2026-{periods:02}")]) >= 17


def test_a_rare_labels_doubling_is_stated_with_its_digits(random):
    result = Model(random, [0.02, 0.3], skill=7).by("month", [0.006, 0.014], 20_000)
    (finding,) = result.findings
    sentence = str(result.sentence(finding))
    assert f"rose from {finding.outside.best:.1%}"[:-1] in sentence
    assert finding.inside.best - finding.outside.best == pytest.approx(0.008, abs=0.003)


@pytest.mark.parametrize("kind", ["plain", "tiny groups", "weights", "few texts"])
def test_random_columns_give_no_finding(random, kind):
    runs = []
    for _ in range(60):
        model = Model(random, USUAL)
        truth = model.truth(1500)
        columns = {"month": months(random.integers(12, size=1500))}
        columns["region"] = random.zipf(1.5, 1500) % (60 if kind == "tiny groups" else 5)
        if kind == "weights":  # They go with a label, and with the region too.
            columns["weight"] = (1 + 9 * truth[:, 0]) * (1 + 9 * (columns["region"] == 4))
        if kind == "few texts":
            rows = random.zipf(1.3, 1500) % 100
            columns |= {"texts": [f"text {n}" for n in rows], "p": model.probabilities(truth)[rows]}
        runs.append(bool(model.classified(truth, **columns).findings))
    assert sum(runs) <= 3


@pytest.mark.parametrize("when", [[2], [5], [3, 4]])
@pytest.mark.parametrize("has_label", [True, False])
def test_a_burst_of_copies_is_no_trend(random, when, has_label):
    model = Model(random, USUAL)
    truth = model.truth(3400)
    truth[3000:] = [has_label, False, False, False]
    p = model.probabilities(truth)
    p[3000:] = truth[3000] * 0.98 + 0.01
    dates = months([*np.arange(3000) % 6, *random.choice(when, 400)])
    texts = [f"text {n}" for n in range(3000)]
    result = model.classified(truth, [*texts, *["Win a prize"] * 400], p, month=dates)
    assert not result.findings
    assert "copies of one text" in " ".join(str(said) for said, _ in result.answers)
    assert model.classified(truth, None, p, month=dates).findings  # if the texts differ


def test_blank_answers_are_a_finding_of_their_own(random):
    texts = [f"text {n}" if n < 1500 or n % 2 else "" for n in range(2000)]
    result = Model(random, USUAL).by("month", [0.05] * 4, texts=texts)
    assert [str(said) for said, _ in result.answers] == [
        "The share of blank texts had a spike in one month, 2026-04, at 50% against 0% before."
    ]


def test_one_period_has_nothing_to_compare(random):
    ((said, _),) = Model(random, USUAL).by("month", [0.05]).answers
    assert "only one month" in str(said)


def test_probabilities_that_move_without_any_label_are_unclear(random):
    model = Model(random, USUAL)
    p = np.repeat([[0.01] * 4, [0.2] * 4], 300, axis=0) * random.random((600, 4))
    result = model.classified(p > 1, p=p, region=np.arange(600) // 300)
    first, second = map(result.shares.side, result.splits[0].groups.values())
    assert first.against(second).direction(0) == "unclear" and not result.findings


def test_a_label_with_no_yes_in_dev_gets_no_estimate(random):
    model = Model(random, [1e-5, 0.3])
    result = model.classified(model.truth(1000, np.array([0.018, 0.3])))
    assert result.shares.estimate(0) is None and result.shares.estimate(1)
    assert "label 0 cannot be estimated" in result.shares.about_unseen


@pytest.mark.parametrize("is_confined", [True, False])
def test_a_spike_is_explained_by_its_words_and_its_region(random, is_confined):
    said = []
    words = []
    for _ in range(20):
        model = Model(random, USUAL, skill=6)
        month = np.arange(2400) % 4
        region = random.choice(["West", "East", "North"], 2400, p=[0.2, 0.7, 0.1])
        more = (month == 3) & (
            random.random(2400) < (0.6 * (region == "West") if is_confined else 0.12)
        )
        truth = model.truth(2400)
        truth[more, 0] = True
        texts = [" ".join(map("".join, random.choice(list("abcde"), (8, 4)))) for _ in month]
        texts = [
            text + " voucher" * (is_confined and new)
            for text, new in zip(texts, more.tolist(), strict=True)
        ]
        result = model.classified(truth, texts, month=months(month), region=region)
        (reasons,) = reasons_for(result, [f for f in result.findings if f.kind == "spike"][:1])
        said.append(str(reasons.where))
        words.append(reasons.words)
    assert sum(("mostly in West" if is_confined else "no one group") in each for each in said) >= 18
    assert words.count(["voucher"] if is_confined else []) >= 18


@pytest.mark.parametrize("skill", [2, 4])
@pytest.mark.parametrize("size", [300, 3000])
@pytest.mark.parametrize("weights", [(1, 10), (10, 1), None])
def test_weighted_intervals_hold_where_the_weights_go_with_the_label(random, skill, size, weights):
    held = []
    for _ in range(60):
        model = Model(random, [0.15], skill)
        truth = model.truth(size)
        weight = np.where(truth[:, 0], *weights) if weights else random.uniform(1, 10, size)
        _, low, high = model.classified(truth, weight=weight).shares.estimate(0)
        held.append(low <= np.average(truth[:, 0], weights=weight) <= high)
    assert np.mean(held) >= 0.9


def test_a_light_group_can_still_stand_out(random):
    weight = np.repeat([0.1, 5, 5, 5], 500) * random.uniform(1, 3, 2000)
    result = Model(random, USUAL).by("region", [0.2, 0.05, 0.05, 0.05], weight=weight)
    assert named(result) == [(0, "higher", "g0", "g0")]


def test_equal_weights_change_nothing(random):
    model = Model(random, USUAL)
    truth = model.truth(600)
    p = model.probabilities(truth)
    plain = model.classified(truth, p=p).shares
    assert model.classified(truth, p=p, weight=[2.5] * 600).shares.estimate(1) == pytest.approx(
        plain.estimate(1)
    )


@pytest.mark.parametrize(("skill", "stretch", "size"), [(2, 1, 4000), (4, 1, 300), (2, 1.4, 4000)])
def test_a_planted_effect_is_found_whole(random, skill, stretch, size):
    planted = np.array([-1.5, 0.5, 0])
    sizes = []
    held = []
    for _ in range(40):
        model = Model(random, [0.15, 0.3, 0.1], skill, stretch)
        truth = model.truth(size)
        stars = 3 + truth @ planted + random.normal(size=size) * (0.5 + truth[:, 0])
        result = model.classified(truth, stars=stars, weight=random.uniform(1, 10, size))
        effects = sorted(result.outcome.effects, key=lambda effect: effect.label)
        sizes.append([effect.size for effect in effects])
        held.append([effect.low <= planted[effect.label] <= effect.high for effect in effects])
    assert np.mean(held, axis=0).min() >= 0.9
    if stretch == 1:
        assert np.mean(sizes, axis=0) == pytest.approx(planted, abs=0.1)


def test_a_label_of_a_one_of_group_is_set_against_the_others(random):
    labels = tuple(Label(name, name, one_of="mood") for name in ("glad", "cross"))
    truth = np.arange(100)[:, None] % 2 == [0, 1]
    stars = 1 + 3 * truth[:, 0] + random.normal(size=100) / 100
    result = Model(random, [0.5, 0.5], labels=labels).classified(truth, p=truth * 1.0, stars=stars)
    sizes = {effect.label: effect.size for effect in result.outcome.effects}
    assert sizes == pytest.approx({0: 3, 1: -3}, abs=0.02)


@pytest.mark.parametrize("first", [0, 70, 150])
def test_a_month_long_spike_is_found_among_days(random, first):
    model = Model(random, USUAL)
    day = np.arange(9000) % 180
    rates = np.tile(USUAL, (len(day), 1))
    rates[(first <= day) & (day < first + 30), 0] = 0.25
    days = (np.datetime64("2026-01-01") + day).astype(str)
    (finding,) = model.classified(model.truth(len(day), rates), day=days).findings
    assert (finding.kind, len(finding.groups)) == ("spike", pytest.approx(30, abs=5))


def rated_with_tones(random, rates, misread, size=4000):
    """A complaint about the first label costs 1.6, and praise of it adds 0.6."""
    model = Model(random, rates, skill=3)
    truth = model.truth(size)
    tones = np.where(random.random(truth.shape) < 0.3, -1, 1)
    stars = 3 + truth[:, 0] * np.where(tones[:, 0] < 0, -1.6, 0.6) + random.normal(size=size)
    p = model.probabilities(truth)
    read = np.where(random.random(truth.shape) < misread, -tones, tones) * (p >= 0.5)
    return model.classified(truth, p=p, tones=read.astype(np.int8), stars=stars)


@pytest.mark.parametrize("misread", [0, 0.12])
def test_what_a_complaint_costs_and_praise_adds_lies_in_its_interval(random, misread):
    planted = {(0, -1): -1.6, (0, 1): 0.6, (1, -1): 0, (1, 1): 0}
    held = []
    for _ in range(40):
        result = rated_with_tones(random, [0.3, 0.15], misread)
        found = {(each.label, each.tone): each for each in result.outcome.by_tone}
        held.append([found[key].low <= size <= found[key].high for key, size in planted.items()])
    assert np.mean(held, axis=0).min() >= 0.9
    said = [str(sentence) for sentence, _ in result.answers]
    assert said[0].startswith("A complaint about label 0 goes with lower stars")
    assert said[1].startswith("Praise of label 0 goes with higher stars")


def test_a_label_that_dev_lacks_gets_no_effect_and_harms_no_other(random):
    model = Model(random, [0.2, 1e-5])
    truth = model.truth(3000, np.array([0.2, 0.03]))
    stars = 3 - truth @ [1.0, 1.0] + random.normal(size=3000)
    p = model.probabilities(truth) * [1, 0.1]
    p[:6, 1] = 0.6
    (effect,) = model.classified(truth, p=p, stars=stars).outcome.effects
    assert (effect.label, effect.size) == (0, pytest.approx(-1, abs=0.15))
    assert effect.high - effect.low < 0.6


def test_answers_on_the_likeliest_pairs_do_not_make_a_corpus_unlike_dev(random):
    model = Model(random, [0.15, 0.3])
    truth = model.truth(1000)
    p = model.probabilities(truth)
    assert model.classified(truth, p=p, corrected=p > 0.5).shares.unlike == []
    truth = model.truth(1000, np.array([0.5, 0.3]))
    assert model.classified(truth, corrected=p > 0.5).shares.unlike == ["label 0"]
