"""Every route's accuracy against its speed on GoEmotions, as a table and as docs/routes.svg."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.common import corpus_texts, parser, points_of, print_table, split, timed
from benchmarks.speed_nli import typical
from benchmarks.static_accuracy import distillation
from setsc.fit.runtime import Runtime
from setsc.fit.students import distill
from setsc.profile import Profile, Student
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate

PICTURE = Path(__file__).parent.parent / "docs/routes.svg"
LARGE = Settings(["deberta"], prompt=["feeling"], few_shot=True)
ROUTES = {
    "MiniLM": Settings(["minilm"], few_shot=True),
    "e5-base": Settings(["e5-base"], few_shot=True),
    "DeBERTa": LARGE,
    "DeBERTa with e5-base": replace(LARGE, model=["deberta", "e5-base"]),
    "Cascade": replace(LARGE, cascade=0.2),
    "Cascade with e5-base": replace(LARGE, model=["deberta", "e5-base"], cascade=0.2),
    "DeBERTa, read once": replace(LARGE, read_once=True),
    "DeBERTa in 8 bits": replace(LARGE, int8=True),
}
STUDENTS = {  # with their teachers
    "MiniLM student of the cascade": "Cascade",
    "Static student of MiniLM": "MiniLM",
    "Static student of the cascade": "Cascade",
}
LESSONS = 1000
ROUNDS = 3
MARKERS = "osD^v<>PX*h"


def rate(profile: Profile, texts: list[str]) -> float:
    """Documents a second, with nothing cached and the model loaded."""
    recipe = profile.recipe
    some = typical(texts, 600 if not recipe.pair_scorers else 64 if recipe.cascade else 24)
    if recipe.static:  # It would otherwise be timed mostly on words that it has never met.
        some = texts * 10
    with Runtime(Settings(no_cache=True)) as runtime:
        runtime.predict(Profile.of(recipe.uncalibrated()), ["Loading is left out."])
        runtime.predict(profile, ["So are the labels."])
        return len(some) / timed(lambda: runtime.predict(profile, some)).seconds


def best_rates(profiles: dict[str, Profile], texts: list[str]) -> dict[str, float]:
    """The routes take turns, so that a slow spell of the machine does not fall on one alone."""
    best = dict.fromkeys(profiles, 0.0)
    for _ in range(ROUNDS):
        for name, profile in profiles.items():
            best[name] = max(best[name], rate(profile, texts))
    return best


def draw(found: dict[str, tuple[float, float]]) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "setsc", "font.family": "sans-serif"}
    figure, axes = plt.subplots(figsize=(8.5, 4), layout="constrained")
    for (name, point), marker in zip(found.items(), cycle(MARKERS)):
        axes.plot(*point, marker, markersize=8, label=name)
    figure.legend(loc="outside right upper", frameon=False)
    axes.set(xscale="log", xlabel="Documents a second", ylabel="Mean of micro and macro F1")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--routes", nargs="+", default=[*ROUTES, *STUDENTS])
    options = arguments.parse_args()
    dev, test, train = (
        split(options.data_dir, "goemotions", part) for part in ("dev", "test", "train")
    )
    profiles = {}
    points = {}
    for name in options.routes:
        with Runtime(ROUTES[STUDENTS.get(name, name)]) as runtime:
            profile = calibrate(runtime, runtime.start(dev.labels), dev).profile
            if name.startswith("Static"):
                texts = corpus_texts(options.data_dir, "goemotions")
                profile = distillation(runtime, profile, texts, dev).profile
            elif name in STUDENTS:
                lessons = train.texts[:LESSONS]
                embedder = runtime.helpers.embedder_named("minilm")
                student = Student(embedder, False, LESSONS)
                profile, _ = distill(runtime, profile, student, lessons, None, True)
            profiles[name] = profile
            points[name] = points_of(test, runtime.predict(profile, test.texts).chosen)
    rates = best_rates(profiles, test.texts)
    rows = [[name, "{:.1f} / {:.1f}".format(*points[name]), f"{rates[name]:.1f}"] for name in rates]
    print_table(["Route", "F1", "Documents/s"], rows)
    draw({name: (rates[name], points[name].mean()) for name in rates})


if __name__ == "__main__":
    main()
