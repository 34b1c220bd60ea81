"""The Python API: the commands' one path, behind scikit-learn's conventions."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from setsc.data.dataset import Dataset
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import read_labelled
from setsc.data.labels import Label, LabelNames, catch_all, make_labels, tidy, without_otherwise
from setsc.data.predictions import Predictions
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.sampling import CorpusSample
from setsc.data.table import ReadOptions, Row, Table
from setsc.data.write import guard
from setsc.data.write.guard import claim, guarded
from setsc.fit.runtime import Runtime, save_profile
from setsc.fit.specs import is_default_embedder
from setsc.heads.decisions import Method, Objective
from setsc.heads.evidence import logit
from setsc.heads.trust import micro_macro
from setsc.messages import SetscError, UsageError
from setsc.models.devices import Dtype
from setsc.profile import Profile
from setsc.profile.format import load_profile
from setsc.scoring.prompts import Prompt, name_of
from setsc.scoring.spec import Long, Mode
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate

Names = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Labels = Sequence[str | Mapping[str, Any]] | Mapping[str, str] | str | os.PathLike[str]
_ID = "setsc_row"
_TEXT = "setsc_text"


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, BaseEstimator):
    """A multi-label text classifier: zero-shot as it stands, and calibrated by `fit`.

    `labels` is a list of names, a mapping from name to description, or a labels file. The other
    parameters mean what the flags of the same names mean. Matrices have a row for each text and
    a column for each label, in the order of `classes_`.
    """

    labels: Labels | None = None
    _: KW_ONLY
    model: Names = "auto"
    prompt: Names | None = None
    device: str = "auto"
    dtype: Dtype | Literal["auto"] = "auto"
    max_tokens: int | None = None
    mode: Mode | None = None
    long: Long | None = None
    int8: bool = False
    shortlist: int | None = None
    method: Method = "auto"
    few_shot: bool | None = None
    objective: Objective = "balanced"
    min_precision: float | None = None
    min_recall: float | None = None
    cost_fp: float | None = None
    cost_fn: float | None = None
    cascade: float | None = None
    threshold: float | None = None
    min_labels: int = 0
    max_labels: int | None = None
    seed: int = 0
    cache: bool = True
    read_once: bool = False
    clean: bool | None = None
    within: str | float | None = None
    new_label: str | Sequence[str] | None = None
    otherwise: str | None = None
    endpoint: str | None = None
    _fitted: Profile | None = field(default=None, init=False)
    _runtime: Runtime | None = field(default=None, init=False)

    def fit(
        self,
        X: Iterable[str],
        y: Any,
        *,
        corpus: Iterable[str] | None = None,
        examples: tuple[Iterable[str], Any] | None = None,
        random: bool = False,
    ) -> Self:
        """Calibrate on all of X. `y` is a 0/1 matrix or table, or label names for each text.

        `corpus` is the unlabelled texts that `within` must label. `examples` is a second
        `(X, y)`, of rows that you sought out, which only teach. `random` says that X is a random
        sample of the corpus, so that a saved profile may estimate shares.
        """
        settings = self._settings()
        dev = labelled_from(X, y, self._given_labels(), settings.otherwise, settings.new_label)
        sought = []
        if examples is not None:
            if not isinstance(examples, tuple | list) or len(examples) != 2:
                raise UsageError("examples is a pair, (texts, labels), in the forms of X and y.")
            settings = settings.for_examples()
            labels = self._given_labels() or dev.labels
            sought.append(labelled_from(*examples, labels, settings.otherwise))
        dev = dev.as_dev(random, sought)
        unlabelled = None if corpus is None else texts_from(corpus, "corpus")
        sample = CorpusSample.of(unlabelled, self.seed) if unlabelled else None
        with self._job(settings) as runtime:
            plain = runtime.start(dev.labels, texts=dev.texts)
            self._fitted = calibrate(runtime, plain, dev, sample).profile
        return self

    @property
    def classes_(self) -> np.ndarray:
        labels = self._fitted.labels if self._fitted else self._given_labels()
        if not labels:
            raise AttributeError("classes_ needs labels: give them, or call fit.")
        if not self._fitted:
            labels = without_otherwise(labels, self.otherwise or catch_all(labels))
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
        thresholds = profile.head.thresholds if self.threshold is None else self.threshold
        return logit(outcome.probabilities, 1e-15) - logit(thresholds, 1e-15)

    def score(self, X: Iterable[str], y: Any) -> float:
        """Micro-F1."""
        otherwise = self._fitted.recipe.otherwise if self._fitted else self.otherwise
        labels = self._fitted.labels if self._fitted else self._given_labels()
        test = labelled_from(X, y, labels, otherwise)
        profile, outcome = self._predict(test.texts)
        return micro_macro(test.relabelled(profile.labels), outcome.chosen)[0]

    def __call__(self, texts: str | Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
        """`predicted_labels` and `probabilities`, as `datasets.map` takes them.

        Give it one text, a list of them, or a row or batch that has a "text" column.
        """
        given: Any = texts
        if (columns := _columns_of(given)) is not None:
            if "text" not in columns:
                raise UsageError('There is no "text" column. Pass the column that holds the texts.')
            given = given["text"]
        single = isinstance(given, str) or not isinstance(given, Iterable)
        profile, outcome = self._predict([given] if single else given)
        blank = dict.fromkeys(profile.names, 0.0)  # Every row of a data set has the same fields.
        fields: dict[str, list[Any]] = {
            "predicted_labels": outcome.labels,
            "probabilities": [each or blank for each in outcome.by_name(outcome.probabilities)],
        }
        return {name: values[0] for name, values in fields.items()} if single else fields

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile that `setsc classify --profile` and `load` read."""
        with guarded(), self._job(self._settings(fitted=bool(self._fitted))) as runtime:
            claim(Path(path), guard.PROFILE)
            save_profile(self._fitted or runtime.start(self._given_labels()), Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **parameters: Any) -> Self:
        """A fitted classifier. `parameters` may set the device, say, or where the weights are."""
        saved = load_profile(Path(path))
        loaded = cls(**parameters)
        with loaded._job(loaded._settings()) as runtime:
            profile = runtime.start(loaded._given_labels(), saved)
        # So that a clone, which is unfitted, is fitted in the same way.
        own = {name: value for name, value in parameters.items() if name not in ("labels", "model")}
        loaded.set_params(**_parameters_of(profile) | own)
        loaded._fitted = profile
        return loaded

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None or self.labels is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        # scikit-learn's scorers take any classifier with one or two classes for a binary one, and
        # then drop or negate a column.
        with suppress(SetscError, AttributeError):
            tags.estimator_type = "classifier" if len(self.classes_) > 2 else None
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_runtime", None)
        return state

    def _job(self, settings: Settings) -> AbstractContextManager[Runtime]:
        """The runtime is kept for as long as the parameters stay the same."""
        if self._runtime is None or self._runtime.settings != settings:
            self._runtime = Runtime(settings)
        return self._runtime.job()

    def _predict(self, texts: Any) -> tuple[Profile, Predictions]:
        texts = list(texts_from(texts))
        with self._job(self._settings(fitted=bool(self._fitted))) as runtime:
            profile = self._fitted or runtime.start(self._given_labels(), texts=texts)
            return profile, runtime.predict(profile, texts)

    def _settings(self, fitted: bool = False) -> Settings:
        """A fitted profile has its prompt, whose file may since have gone."""
        given = self.get_params(deep=False) | ({"prompt": None} if fitted else {})
        given |= {name: _listed(given[name]) for name in ("model", "prompt", "new_label")}
        del given["labels"]
        return Settings(no_cache=not given.pop("cache"), **given)

    def _given_labels(self) -> tuple[Label, ...] | None:
        given: Any = self.labels
        if given is None:
            return None
        if isinstance(given, str | os.PathLike):
            labels = read_labels(Path(given))
        else:
            if isinstance(given, Mapping):
                given = [{"name": name, "description": text} for name, text in given.items()]
            labels = make_labels((f"labels[{index}]", entry) for index, entry in enumerate(given))
        return labels and without_otherwise(labels, self.otherwise)


def _listed(given: Any) -> list[Any]:
    listed = [given] if isinstance(given, str | os.PathLike | Prompt) else given or []
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in listed]


def _columns_of(given: Any) -> Sequence[Any] | None:
    """The columns of a row, a batch or a table; None for texts themselves."""
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        return list(getattr(given, "columns", given))
    if not hasattr(given, "iloc"):
        return None
    # pandas hands `apply` each row as a Series. Its index is then the names of the columns, and
    # its own name is the row's number.
    is_numbered = given.name is not None and not isinstance(given.name, str)
    is_row = "text" in given.index or (is_numbered and given.index.inferred_type == "string")
    return list(given.index) if is_row else None


def _parameters_of(profile: Profile) -> dict[str, Any]:
    """By name, those that fit this profile's recipe again."""
    recipe = profile.recipe
    scorers = recipe.scorers
    first = next((spec for spec in scorers if spec.joint), scorers[0])
    # An embedder that is no scorer is named only where a cascade would otherwise take another.
    has_own = recipe.cascade and recipe.embedder and not is_default_embedder(recipe.embedder)
    reading = ("max_tokens", "mode", "long", "int8", "seed")
    prompts = list(dict.fromkeys(name_of(spec.prompt) for spec in scorers))
    described = {label.name: label.description for label in recipe.labels}
    are_plain = all(label == Label(label.name, label.description) for label in recipe.labels)
    return {
        "labels": described if are_plain else list(map(asdict, recipe.labels)),
        "model": [spec.model for spec in (recipe.specs if has_own else scorers)],
        "prompt": prompts if len(prompts) > 1 else prompts[0],
        **{name: getattr(first, name) for name in reading},
        "dtype": next((spec for spec in scorers if spec.dtype == "float8"), first).dtype,
        "read_once": any(spec.read_once for spec in scorers),
        **{name: getattr(recipe, name) for name in ("shortlist", "cascade", "clean", "otherwise")},
        "method": recipe.name if recipe.name in ("temperature", "pooled") else "auto",
        "few_shot": recipe.method == "few-shot" if profile.is_fitted else None,
        "new_label": list(recipe.new_labels) or None,
        **(asdict(profile.record.goal) if profile.record.goal else {}),
    }


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def texts_from(given: Any, name: str = "X") -> Iterator[str]:
    shape: tuple[int, ...] = tuple(getattr(given, "shape", [0]))
    if shape[1:] == (1,):
        given = np.asarray(given)[:, 0]
        shape = shape[:1]
    if isinstance(given, str) or len(shape) != 1:
        raise UsageError(f"{name} must be a list of texts. For one text, pass [text].")
    for index, text in enumerate(given):
        if not isinstance(text, str) and not _is_missing(text):
            raise UsageError(f"{name}[{index}] is of type {type(text).__name__}. Make it a string.")
        yield text if isinstance(text, str) else ""


def labelled_from(
    texts: Any,
    y: Any,
    labels: Sequence[Label] | None,
    otherwise: str | None,
    new_labels: Sequence[str] = (),
) -> Dataset:
    """Without `labels`, they are those that `y` names."""
    texts = list(texts_from(texts))
    columns = list(getattr(y, "columns", ()))
    rows = [_items(row) for row in _rows_of(y, columns)]
    if len(rows) != len(texts):
        raise UsageError(f"X has {len(texts)} texts but y has {len(rows)} rows. Make them equal.")
    cells: list[dict[str, Any]]
    named = sorted({tidy(name) for row in rows for name in row if isinstance(name, str)})
    if named:
        labels = labels or without_otherwise(make_labels(("y", name) for name in named), otherwise)
        cells = [{"y": "; ".join(str(v) for v in row if not _is_missing(v))} for row in rows]
    else:
        names = _flag_names(columns, labels)
        cells = [_flags(names, row, number) for number, row in enumerate(rows)]
    records = [Row(n, own | {_ID: n, _TEXT: texts[n]}) for n, own in enumerate(cells)]
    table = Table("y", lambda: iter(records), [_ID, _TEXT, *cells[0]] if cells else (), "row")
    corpus = Corpus([table], ReadOptions([_TEXT], _ID))
    found = read_labelled(corpus, labels, GoldOptions(table.columns[2:], new_labels, otherwise))
    return replace(found, documents=[replace(d, text=texts[d.line]) for d in found.documents])


def _flag_names(columns: list[Any], labels: Sequence[Label] | None) -> list[str]:
    """If none of y's columns is named for a label, their order decides."""
    names = [column for column in columns if isinstance(column, str)]
    if labels and not any(map(LabelNames(labels).knows, names)):
        return [label.name for label in labels]
    if not names:
        raise UsageError("y does not name its labels. Give the Classifier its labels.")
    return names


def _flags(names: list[str], row: list[Any], number: int) -> dict[str, Any]:
    row = row or [0] * len(names)  # An empty list of names.
    if len(row) != len(names) or not all(_is_missing(v) or v in (0, 1) for v in row):
        raise UsageError(f"y[{number}] must be label names, or {len(names)} values of 0 or 1.")
    return {name: "?" if _is_missing(v) else int(v) for name, v in zip(names, row, strict=True)}


def _rows_of(y: Any, columns: list[Any]) -> Iterable[Any]:
    if columns:
        return zip(*(y[column].to_list() for column in columns), strict=True)
    if hasattr(y, "toarray"):
        return y.toarray()
    return y.to_list() if hasattr(y, "to_list") else y


def _items(row: Any) -> list[Any]:
    """A row's values, with any list among them spread out."""
    if isinstance(row, str) or not isinstance(row, Iterable):
        return [row]
    return [item for value in row for item in _items(value)]
