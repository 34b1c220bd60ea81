"""The Python API: the commands' one path, behind scikit-learn's conventions."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin

from setsc.calibration.counts import micro_macro
from setsc.calibration.goal import Decision, Goal, Method, Objective
from setsc.calibration.profile import Profile, load_profile
from setsc.errors import UsageError, suggestion
from setsc.files.atomic import check_output
from setsc.files.label_files import read_labels
from setsc.files.table import is_empty
from setsc.jobs.runner import Runner, make_runner
from setsc.jobs.specs import ModelChoice
from setsc.labels import Label, make_labels, tidy
from setsc.models.devices import Dtype
from setsc.scoring.spec import Long, Mode
from setsc.workflows.calibrating import Recipe, calibrate, warn_of_thin_evidence
from setsc.workflows.predicting import Outcome, predict
from setsc.workflows.profiles import adopt, plain_profile, save_profile
from setsc.workflows.shortcuts import with_shortcut_reports

Names = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Labels = Sequence[str | Mapping[str, str]] | Mapping[str, str] | str | os.PathLike[str]


class Classifier(ClassifierMixin, BaseEstimator):
    """A multi-label text classifier: zero-shot as it stands, and calibrated by `fit`.

    `labels` is a list of names, a mapping from name to description, or a labels file. The other
    parameters mean what the flags of the same names mean. Matrices have a row for each text and
    a column for each label, in the order of `classes_`.
    """

    def __init__(
        self,
        labels: Labels | None = None,
        *,
        model: Names = "auto",
        prompt: Names | None = None,
        device: str = "auto",
        dtype: Dtype | Literal["auto"] = "auto",
        max_tokens: int | None = None,
        mode: Mode | None = None,
        long: Long | None = None,
        int8: bool = False,
        shortlist: int | None = None,
        method: Method = "auto",
        few_shot: bool = False,
        objective: Objective = "balanced",
        min_precision: float | None = None,
        min_recall: float | None = None,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        cascade: float | None = None,
        threshold: float | None = None,
        min_labels: int = 0,
        max_labels: int | None = None,
        seed: int = 0,
        cache: bool = True,
    ) -> None:
        self.labels = labels
        self.model, self.prompt, self.device, self.dtype = model, prompt, device, dtype
        self.max_tokens, self.mode, self.long = max_tokens, mode, long
        self.int8, self.shortlist, self.cascade = int8, shortlist, cascade
        self.method, self.few_shot, self.objective = method, few_shot, objective
        self.min_precision, self.min_recall = min_precision, min_recall
        self.cost_fp, self.cost_fn = cost_fp, cost_fn
        self.threshold, self.min_labels, self.max_labels = threshold, min_labels, max_labels
        self.seed, self.cache = seed, cache
        self._fitted: Profile | None = None

    def fit(self, X: Iterable[str], y: Any) -> Self:
        """Calibrate on all of X. `y` is a 0/1 matrix, or a list of label names for each text."""
        texts, rows = _texts(X), _rows(y)
        labels = self._given_labels() or _labels_in(rows)
        gold = _gold(rows, labels, len(texts))
        goal = Goal(self.objective, self.min_precision, self.min_recall, self.cost_fp, self.cost_fn)
        choice = self._choice()
        recipe = Recipe(
            self.method, self.few_shot, goal, self.cascade, choice.prompts, seed=self.seed
        )
        with self._runner() as runner:
            plain = plain_profile(labels, choice, runner.host.hardware)
            calibration = calibrate(runner, plain, texts, gold, recipe)
            warn_of_thin_evidence(calibration)
            self._fitted = with_shortcut_reports(runner, calibration, recipe)
        return self

    @property
    def classes_(self) -> np.ndarray:
        labels = self._fitted.labels if self._fitted else self._given_labels()
        if not labels:
            raise AttributeError("classes_ needs labels: give them, or call fit.")
        return np.array([label.name for label in labels], dtype=object)

    def predict(self, X: Iterable[str]) -> np.ndarray:
        """A 0/1 matrix."""
        return self._predict(X)[1].chosen.astype(int)

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """Each label's own probability, so a row need not sum to 1."""
        return self._predict(X)[1].probabilities

    def decision_function(self, X: Iterable[str]) -> np.ndarray:
        """Log-odds, measured from each label's threshold. Before `fit`, the raw scores."""
        profile, outcome = self._predict(X)
        thresholds = profile.thresholds if self.threshold is None else self.threshold
        odds, bar = (
            logit(np.clip(p, 1e-15, 1 - 1e-15)) for p in (outcome.probabilities, thresholds)
        )
        return odds - bar

    def score(self, X: Iterable[str], y: Any) -> float:
        """Micro-F1."""
        profile, outcome = self._predict(X)
        return micro_macro(_gold(_rows(y), profile.labels, len(outcome.chosen)), outcome.chosen)[0]

    def __call__(self, texts: str | Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
        """`predicted_labels` and `probabilities`, as `datasets.map` takes them.

        Give it one text, a list of them, or a row or batch that has a "text" column.
        """
        if isinstance(texts, Mapping):
            if "text" not in texts:
                raise UsageError('There is no "text" column. Name one with input_columns in map().')
            texts = texts["text"]
        single = isinstance(texts, str) or texts is None
        profile, outcome = self._predict([texts] if single else texts)
        found = list(outcome.predictions(profile.names))
        blank = dict.fromkeys(profile.names, 0.0)  # Every row of a data set has the same fields.
        columns: dict[str, list[Any]] = {
            "predicted_labels": [prediction.labels for prediction in found],
            "probabilities": [prediction.probabilities or blank for prediction in found],
        }
        return {name: values[0] for name, values in columns.items()} if single else columns

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile that `setsc classify --profile` and `load` read."""
        check_output(Path(path))
        with self._runner() as runner:
            save_profile(self._profile(runner), Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **parameters: Any) -> Self:
        """A fitted classifier. `parameters` may set the device, say, or where the weights are."""
        profile = load_profile(Path(path))
        loaded = cls(**parameters)
        with loaded._runner() as runner:
            profile = adopt(profile, loaded._given_labels(), loaded._choice(), runner.host.hardware)
        # So that a clone, which is unfitted, stands on the same labels and models.
        first = profile.scorers[0]
        loaded.set_params(
            labels={label.name: label.description for label in profile.labels},
            model=[spec.model for spec in profile.scorers],
            **{name: getattr(first, name) for name in ("max_tokens", "mode", "long", "int8")},
            shortlist=profile.shortlist,
            few_shot=profile.reads_texts,
        )
        loaded._fitted = profile
        return loaded

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None or self.labels is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags

    def _predict(self, texts: Any) -> tuple[Profile, Outcome]:
        decision = Decision(self.threshold, self.min_labels, self.max_labels)
        with self._runner() as runner:
            profile = self._profile(runner)
            return profile, predict(runner, profile, _texts(texts), decision)

    def _profile(self, runner: Runner) -> Profile:
        if self._fitted:
            return self._fitted
        if not (labels := self._given_labels()):
            raise UsageError("Give the Classifier its labels, or call fit first.")
        return plain_profile(labels, self._choice(), runner.host.hardware)

    @contextmanager
    def _runner(self) -> Iterator[Runner]:
        """Models stay loaded in the process, not in the instance, which can so be pickled."""
        with closing(make_runner(self.device, self.cache)) as runner:
            yield runner

    def _choice(self) -> ModelChoice:
        settings = {n: getattr(self, n) for n in ("dtype", "max_tokens", "mode", "long", "int8")}
        names = _names(self.model), _names(self.prompt)
        return ModelChoice(*names, **settings, shortlist=self.shortlist, seed=self.seed)

    def _given_labels(self) -> tuple[Label, ...] | None:
        given: Any = self.labels
        if given is None:
            return None
        if isinstance(given, str | os.PathLike):
            return read_labels(Path(given))
        if isinstance(given, Mapping):
            given = [{"name": name, "description": text} for name, text in given.items()]
        return make_labels((f"labels[{index}]", entry) for index, entry in enumerate(given))


def _names(given: Names | None) -> list[str]:
    listed = [given] if isinstance(given, str | os.PathLike) else given or []
    return [os.fspath(name) for name in listed]


def _texts(given: Any) -> list[str]:
    if getattr(given, "ndim", 1) == 2 and given.shape[1] == 1:
        given = np.asarray(given)[:, 0]
    if isinstance(given, str) or getattr(given, "ndim", 1) != 1:
        raise UsageError("X must be a list of texts. For one text, pass [text].")
    texts = ["" if not isinstance(text, str) and is_empty(text) else text for text in given]
    if (
        odd := next((i for i, text in enumerate(texts) if not isinstance(text, str)), None)
    ) is not None:
        raise UsageError(f"X[{odd}] is of type {type(texts[odd]).__name__}. Make it a string.")
    return texts


def _rows(y: Any) -> list[list[Any]]:
    y = y.toarray() if sparse.issparse(y) else y.to_numpy() if hasattr(y, "to_numpy") else y
    return [
        list(row) if isinstance(row, Iterable) and not isinstance(row, str) else [row] for row in y
    ]


def _labels_in(rows: list[list[Any]]) -> tuple[Label, ...]:
    names = {value for row in rows for value in row}
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError("y does not name its labels. Give the Classifier its labels.")
    return make_labels(("y", name) for name in sorted(names))


def _gold(rows: list[list[Any]], labels: Sequence[Label], documents: int) -> np.ndarray:
    if len(rows) != documents:
        raise UsageError(f"X has {documents} texts but y has {len(rows)} rows. Make them equal.")
    columns = {label.name: column for column, label in enumerate(labels)}
    gold = np.zeros((documents, len(labels)), bool)
    for index, row in enumerate(rows):
        if all(isinstance(value, str) for value in row):
            for name in map(tidy, row):
                if name not in columns:
                    raise UsageError(
                        f"y[{index}]: {name!r} is not one of the labels."
                        f"{suggestion(name, columns, 0)}"
                    )
                gold[index, columns[name]] = True
        elif len(row) == len(labels) and all(value in (0, 1) for value in row):
            gold[index] = row
        else:
            raise UsageError(f"y[{index}] must be label names, or {len(labels)} values of 0 or 1.")
    return gold
