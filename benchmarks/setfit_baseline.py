"""SetFit on the same 200 dev rows and the same encoder, with every choice made out of fold on dev.

The choices are the steps of contrastive training, the head's penalty and class weights, and one
threshold. They aim at the mean of micro-F1 and macro-F1, as setsc does.
"""

import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from itertools import pairwise, product

import datasets
import numpy as np
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.common import parser, points_of, print_table, split
from setsc.data.dataset import Dataset
from setsc.models.hub import full_name

FOLDS = 3
HEADS = list(product([1, 10, 100, 1000], [None, "balanced"]))
THRESHOLDS = np.arange(0.05, 0.9, 0.025)


def vectors_by_stage(
    model: str, train: Dataset, others: Sequence[str], steps: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Of the training rows and of the others: untrained, and after each total of steps."""
    encoder = SetFitModel.from_pretrained(model, multi_target_strategy="one-vs-rest")
    labels = train.truth.astype(int).tolist()
    rows = datasets.Dataset.from_dict({"text": train.texts, "label": labels})
    for done, total in pairwise([0, 0, *steps]):
        if total:
            with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
                arguments = TrainingArguments(
                    folder,
                    max_steps=total - done,
                    body_learning_rate=1e-4,
                    max_length=128,
                    seed=total,
                    save_strategy="no",
                    report_to="none",
                    show_progress_bar=False,
                )
                Trainer(encoder, arguments, rows).train_embeddings(train.texts, labels)
        yield encoder.encode(train.texts), encoder.encode(list(others))


def probabilities(head: tuple, vectors: Sequence[np.ndarray], train: Dataset) -> np.ndarray:
    strength, weights = head
    each = LogisticRegression(C=strength, class_weight=weights, max_iter=1000)
    return OneVsRestClassifier(each).fit(vectors[0], train.truth).predict_proba(vectors[1])


def tuned(model: str, dev: Dataset, test: Dataset, steps: Sequence[int]) -> list[object]:
    held_out = np.zeros((len(steps) + 1, len(HEADS), *dev.truth.shape))
    for kept, left in KFold(FOLDS, shuffle=True, random_state=0).split(dev.texts):
        train = dev.take(kept)
        for stage, vectors in enumerate(
            vectors_by_stage(model, train, dev.take(left).texts, steps)
        ):
            for n, head in enumerate(HEADS):
                held_out[stage, n, left] = probabilities(head, vectors, train)
    choices = product(range(len(steps) + 1), range(len(HEADS)), THRESHOLDS)
    stage, n, threshold = max(choices, key=lambda c: points_of(dev, held_out[c[:2]] >= c[2]).sum())
    *_, vectors = vectors_by_stage(model, dev, test.texts, steps[:stage])
    micro, macro = points_of(test, probabilities(HEADS[n], vectors, dev) >= threshold)
    return [[0, *steps][stage], *HEADS[n], f"{threshold:.3f}", f"{micro:.1f} / {macro:.1f}"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--model", default="minilm")
    arguments.add_argument("--slices", nargs="+", default=["goemotions"])
    arguments.add_argument("--steps", nargs="+", type=int, default=[40, 120, 360])
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", "Label .* is present in all")
    for name in options.slices:
        dev, test = (split(options.data_dir, name, part) for part in ("dev", "test"))
        row = [name, *tuned(full_name(options.model), dev, test, options.steps)]
        print_table(["Slice", "Steps", "C", "Class weights", "Threshold", "Test F1"], [row])


if __name__ == "__main__":
    main()
