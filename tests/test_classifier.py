import importlib
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

from setsc import Classifier, SetscError
from tests.support import LABELS, TEXTS, flags, read_csv


@pytest.fixture
def make(tiny):
    def made(labels, name="llada", **more):
        return Classifier(labels, model=tiny(name), device="cpu", dtype="float32", **more)

    return made


@pytest.fixture
def dev(labelled):
    rows = read_csv(Path("dev.csv"))
    y = np.array([[name in row["labels"] for name in labelled] for row in rows], int)
    return [row["text"] for row in rows], y


def test_unfitted_it_is_the_zero_shot_command(make, classify, tiny):
    rows = classify(
        *(p for t in TEXTS for p in ("--text", t)), *flags(), "--model", tiny("llada"), "--scores"
    )
    zero_shot = make(LABELS)
    assert zero_shot.classes_.tolist() == LABELS
    for method, key in (("predict_proba", "probabilities"), ("decision_function", "scores")):
        expected = [list(row[key].values()) for row in rows]
        np.testing.assert_allclose(getattr(zero_shot, method)(TEXTS), expected, atol=1e-5)
    assert zero_shot.predict(TEXTS).tolist() == [
        [n in row["labels"] for n in LABELS] for row in rows
    ]
    assert zero_shot.predict([]).shape == (0, 3)


def test_it_shares_its_profile_with_the_commands(make, labelled, dev, on_cpu, classify, tiny):
    fitted = make(labelled, few_shot=False).fit(*dev)
    fitted.save("ours.json")
    on_cpu("calibrate", "dev.csv", "--labels", "labels.txt", "--model", tiny("llada"))
    ours, theirs = (json.loads(Path(name).read_text()) for name in ("ours.json", "profile.json"))
    assert ours | {"dev": None} == theirs | {"dev": None}
    for copy in (Classifier.load("profile.json", device="cpu"), pickle.loads(pickle.dumps(fitted))):
        assert (copy.predict_proba(TEXTS) == fitted.predict_proba(TEXTS)).all()
    assert ((fitted.decision_function(dev[0]) >= 0) == fitted.predict(dev[0])).all()


def test_scikit_learns_tools_take_it(make, labelled, dev):
    few_shot = make(labelled, "embedder", few_shot=True)
    assert clone(few_shot).get_params() == few_shot.get_params()
    assert (
        cross_val_score(few_shot, *dev, cv=2, scoring="f1_micro", error_score="raise").min() > 0.8
    )
    assert cross_val_score(few_shot, *dev, cv=2, scoring="roc_auc", error_score="raise").min() > 0.8
    grid = GridSearchCV(few_shot, {"threshold": [0.5, 1.0]}, cv=2, error_score="raise").fit(*dev)
    assert grid.best_params_ == {"threshold": 0.5}


def test_gold_may_be_names_and_then_supplies_the_labels(make, labelled, dev):
    texts, y = dev
    named = make(None, "embedder").fit(texts, [list(np.array(labelled)[row == 1]) for row in y])
    order = np.argsort(labelled)
    assert named.classes_.tolist() == sorted(labelled)
    expected = make(labelled, "embedder").fit(texts, y).predict_proba(TEXTS)[:, order]
    np.testing.assert_allclose(named.predict_proba(TEXTS), expected, atol=1e-3)


@pytest.mark.parametrize("batched", [False, True])
def test_it_drops_into_datasets_map(make, batched):
    zero_shot = make(LABELS, min_labels=1)
    data = datasets.Dataset.from_dict({"text": [*TEXTS, ""]}).map(zero_shot, batched=batched)
    expected = [set(zero_shot.classes_[row == 1]) for row in zero_shot.predict(TEXTS)]
    assert list(map(set, data["predicted_labels"])) == [*expected, set()]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda c: c.predict("one text"), r"\[text\]"),
        (lambda c: c.predict(["a", 3]), r"X\[1\]"),
        (lambda c: c.fit(TEXTS, [["biling"]] * 4), "Did you mean 'billing'"),
        (lambda c: c.fit(TEXTS, [[0, 1]] * 4), "3 values"),
        (lambda c: c.set_params(mode="fast").predict(TEXTS), "Unknown mode"),
    ],
)
def test_a_wrong_call_is_explained(make, call, said):
    with pytest.raises(SetscError, match=said):
        call(make(LABELS))


def test_a_clone_of_a_loaded_classifier_fits_the_same_profile(
    make, labelled, dev, tiny_default_embedder
):
    Path("mine.toml").write_text('question = "Is it {label}?"')
    asked = {
        "prompt": "mine.toml",
        "cascade": 0.5,
        "objective": "macro",
        "min_recall": 0.5,
        "clean": True,
    }
    fitted = make(labelled, **asked).fit(*dev)
    fitted.save("p.json")
    Path("mine.toml").unlink()
    again = clone(Classifier.load("p.json", device="cpu")).fit(*dev)
    assert (again.dtype, again.cascade, again.objective, again.clean) == (
        "float32",
        0.5,
        "macro",
        True,
    )
    np.testing.assert_allclose(again.decision_function(TEXTS), fitted.decision_function(TEXTS))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_tables_are_matched_by_name_and_may_have_gaps(make, labelled, dev, library):
    frames, (texts, y) = importlib.import_module(library), dev
    named = frames.DataFrame({name: y[:, i] for i, name in reversed(list(enumerate(labelled)))})
    lists = frames.Series(
        [[n for n, on in zip(labelled, row, strict=True) if on] or None for row in y]
    )
    expected = make(labelled, "embedder").fit(texts, y).predict_proba([*TEXTS, ""])
    for gold in (named, frames.DataFrame(y), lists):
        fitted = make(labelled, "embedder").fit(frames.Series(texts), gold)
        np.testing.assert_allclose(fitted.predict_proba(frames.Series([*TEXTS, None])), expected)
    fitted.fit(texts, named[labelled[1:]]).save("gap.json")
    assert json.loads(Path("gap.json").read_text())["trust"]["refund"]["verdict"] == "unknown"


def test_apply_classifies_a_rows_text_and_not_its_other_cells(make):
    zero_shot, table = make(LABELS), pd.DataFrame({"id": list("abcd"), "text": TEXTS})
    assert table.apply(zero_shot, axis=1).tolist() == table["text"].apply(zero_shot).tolist()
    with pytest.raises(SetscError, match='no "text" column'):
        table.rename(columns={"text": "body"}).apply(zero_shot, axis=1)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("scoring", ["f1_macro", "roc_auc", "average_precision"])
def test_scorers_work_with_one_or_two_labels(make, labelled, dev, count, scoring):
    few_shot, y = make(labelled[:count], "embedder", few_shot=True), dev[1][:, :count]
    assert (
        cross_val_score(few_shot, dev[0], y, cv=2, scoring=scoring, error_score="raise").min() > 0.8
    )


def test_fit_takes_a_corpus(make, labelled, dev):
    corpus = (f"{n} {labelled[n % 3]}" for n in range(30))
    assert make(labelled, "embedder", few_shot=True).fit(*dev, corpus=corpus).score(*dev) > 0.9
    assert next(corpus, None) is None


def test_it_keeps_one_runtime_which_threads_share_and_a_pickle_leaves_behind(tiny):
    classifier = Classifier(["a", "b"], model=tiny("embedder"), device="cpu", dtype="float32")
    texts = [f"text {number}" for number in range(8)]
    together = classifier.predict_proba(texts)
    runtime = classifier._runtime
    with ThreadPoolExecutor(4) as pool:
        apart = list(pool.map(lambda text: classifier.predict_proba([text])[0], texts))
    assert classifier._runtime is runtime
    np.testing.assert_allclose(apart, together)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(classifier)).predict_proba(texts), together
    )
