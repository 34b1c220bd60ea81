"""Every route's accuracy against its speed on GoEmotions, as a table and as docs/routes.svg."""

from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.common import parser, points_of, print_table, split, timed
from benchmarks.speed_nli import typical
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.settings import Settings
from setsc.workflows.calibrate import calibrate
from setsc.workflows.distill import distill

PICTURE = Path(__file__).parent.parent / "docs/routes.svg"
LARGE = Settings(["deberta"], prompt=["feeling"], few_shot=True)
ROUTES = {
    "MiniLM": Settings(["minilm"], few_shot=True),
    "e5-base": Settings(["e5-base"], few_shot=True),
    "DeBERTa": LARGE,
    "DeBERTa with e5-base": replace(LARGE, model=["deberta", "e5-base"]),
    "Cascade": replace(LARGE, cascade=0.2),
    "Cascade with e5-base": replace(LARGE, model=["deberta", "e5-base"], cascade=0.2),
    "Read once": replace(LARGE, read_once=True),
    "8 bits": replace(LARGE, int8=True),
}
LESSONS = 1000


def rate(profile: Profile, texts: list[str]) -> float:
    """Documents a second, with nothing cached and the model loaded."""
    some = typical(texts, 400 if not profile.pair_scorers else 24 if profile.is_cascade else 10)
    with Runtime(Settings(no_cache=True)) as runtime:
        runtime.predict(profile.uncalibrated(), ["Loading is left out."])
        runtime.predict(profile, ["So are the labels."])
        return len(some) / timed(lambda: runtime.predict(profile, some)).seconds


def draw(found: dict[str, tuple[float, float]]) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "setsc", "font.family": "sans-serif"}
    figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
    for name, point in found.items():
        axes.plot(*point, "o", color="#1f62ad")
        axes.annotate(name, point, xytext=(6, -3), textcoords="offset points", fontsize=9)
    axes.set(xscale="log", xlabel="Documents a second", ylabel="Mean of micro and macro F1")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.15)
    axes.grid(alpha=0.3)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--routes", nargs="+", default=[*ROUTES, "Student"])
    options = arguments.parse_args()
    dev, test, train = (
        split(options.data_dir, "goemotions", part) for part in ("dev", "test", "train")
    )
    profiles = {}
    points = {}
    for name in options.routes:
        with Runtime(ROUTES.get(name, ROUTES["Cascade"])) as runtime:
            profile = calibrate(runtime, runtime.start(dev.labels), dev).profile
            if name == "Student":
                profile = distill(runtime, profile, "minilm", train.texts[:LESSONS], None).profile
            profiles[name] = profile
            points[name] = points_of(test, runtime.predict(profile, test.texts).chosen)
    rates = {name: rate(profile, test.texts) for name, profile in profiles.items()}
    rows = [[name, "{:.1f} / {:.1f}".format(*points[name]), f"{rates[name]:.1f}"] for name in rates]
    print_table(["Route", "F1", "Documents/s"], rows)
    draw({name: (rates[name], points[name].mean()) for name in rates})


if __name__ == "__main__":
    main()
