"""A static student against its teacher, on the test slices.

The teacher is fitted few-shot on dev. The student learns from dev, and from what the teacher says
of corpus.jsonl or else of the train slice, whose gold is not used.
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import corpus_texts, parser, points_of, print_table, split
from setsc.data.dataset import Dataset
from setsc.fit.runtime import Runtime
from setsc.fit.students import Distillation
from setsc.fit.training import Trainer
from setsc.profile import Profile, Student
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate

MINILM = Settings(["minilm"], few_shot=True)
CASCADE = Settings(["deberta"], prompt=["feeling"], few_shot=True, cascade=0.2)
RUNS = [
    ("goemotions", "MiniLM", MINILM),
    ("reuters", "MiniLM", MINILM),
    ("jigsaw", "MiniLM", MINILM),
    ("goemotions", "The DeBERTa cascade", CASCADE),
]


def distillation(
    runtime: Runtime, teacher: Profile, texts: list[str], dev: Dataset
) -> Distillation:
    """As `distill --student static --dev` sets it up."""
    embedder = runtime.helpers.embedder_for_table(teacher.recipe.specs)
    trainer = Trainer(runtime, teacher.recipe, dev)
    student = Student(embedder, True, len(texts))
    return Distillation(runtime, teacher, student, texts, trainer)


def row_of(data_dir: Path, name: str, title: str, settings: Settings, seeds: int) -> list[str]:
    dev, test = (split(data_dir, name, part) for part in ("dev", "test"))
    texts = corpus_texts(data_dir, name)
    with Runtime(settings) as runtime:
        teacher = calibrate(runtime, runtime.start(dev.labels), dev).profile
        theirs = points_of(test, runtime.predict(teacher, test.texts).chosen)
    students = []
    for seed in range(seeds):
        with Runtime(replace(settings, seed=seed)) as runtime:
            student = distillation(runtime, teacher, texts, dev).profile
            students.append(points_of(test, runtime.predict(student, test.texts).chosen))
    ours = np.mean(students, axis=0)
    both = ("{:.1f} / {:.1f}".format(*points) for points in (theirs, ours))
    return [name, title, f"{len(texts):,}", *both, f"{(ours - theirs).mean():+.1f}"]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3, help="students for each teacher")
    options = arguments.parse_args()
    logging.disable(logging.WARNING)
    rows = [row_of(options.data_dir, *run, options.seeds) for run in RUNS]
    print_table(["Slice", "Teacher", "Texts", "Its F1", "The student's", "Mean change"], rows, 2)


if __name__ == "__main__":
    main()
