"""The command on long texts of ever-new lengths, against as many tokens in texts of one length.

A kernel that builds a plan for each shape makes the first side much slower. The model is tiny, so
that such a cost is not hidden behind the arithmetic.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import print_table, timed_command
from benchmarks.random_checkpoint import TINY, write_checkpoint

SHORTEST, LONGEST = 150, 550  # tokens, which are bytes under the tiny tokenizer


def write_texts(path: Path, lengths: list[int]) -> Path:
    lines = (f"{number:04}".ljust(length, "x") for number, length in enumerate(lengths))
    path.write_text("\n".join(lines))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = parser.parse_args().device
    lengths = list(range(SHORTEST, LONGEST))
    mean_length = sum(lengths) // len(lengths)
    labels = [word for label in "abcdefghij" for word in ("-l", label)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_checkpoint(folder / "model", TINY["llada"])

        def seconds(lengths: list[int]) -> float:
            texts = write_texts(folder / "texts.txt", lengths)
            scoring = ["--model", model, "--device", device, "--no-cache"]
            return timed_command("classify", texts, "--lines", *labels, *scoring).seconds

        seconds([mean_length])  # The first-use check, and reading the libraries from disk.
        one_shape = seconds([mean_length] * len(lengths))
        new_shapes = seconds(lengths)
    row = [f"{new_shapes:.1f} s", f"{one_shape:.1f} s", f"{new_shapes / one_shape:.2f}"]
    print_table(["Ever-new lengths", "One length", "Ratio"], [row], text=0)


if __name__ == "__main__":
    main()
