"""What reading whole, cleaning and the choice of language do on the slices, which are all English.

Each slice goes through `setsc eval` as a user's own files would: once with no flag, and once with
`--long cut --no-clean`.
"""

from pathlib import Path

from benchmarks.common import f1, parser, print_table, setsc, split
from setsc.data.read.cleaning import readable
from setsc.fit.specs import DEFAULT_MODEL, make_specs
from setsc.models.devices import detect
from setsc.models.hub import full_name
from setsc.report.benchmarks import benchmarks
from setsc.settings import Settings

METHODS = ("uncalibrated", "pooled", "few-shot")


def row_of(data_dir: Path, name: str, flags: list[str]) -> list[str]:
    folder = data_dir / name
    asked = ["eval", folder / "test.jsonl", "--dev", folder / "dev.jsonl", "--prompt", "default"]
    asked += ["--labels", folder / "labels.json", "--quiet", *flags]
    before, after = (setsc(*asked, *more) for more in (["--long", "cut", "--no-clean"], []))
    changes = (f"{f1(before['methods'][m])} → {f1(after['methods'][m])}" for m in METHODS)

    test = split(data_dir, name, "test")
    phrases = [label.description for label in test.labels]
    (default,) = make_specs(Settings(), detect("cpu"), test.texts, phrases)
    cleaned = sum(readable(text, clean=True) != text for text in test.texts) / len(test.texts)
    long = before["truncated"] / before["documents"]
    language = "English" if default.model == full_name(DEFAULT_MODEL) else "Multilingual"
    return [name, language, f"{long:.0%}", f"{cleaned:.1%}", *changes]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--slices", nargs="+", default=list(benchmarks()))
    options, flags = arguments.parse_known_args()
    rows = [row_of(options.data_dir, name, flags) for name in options.slices]
    print_table(["Slice", "The default model", "Long", "Cleaned", *METHODS], rows, 2)


if __name__ == "__main__":
    main()
