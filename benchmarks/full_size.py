"""Peak memory of the command on a full-size checkpoint with random weights. Needs 17 GB of disk."""

import argparse
import json
import math
import tempfile
from pathlib import Path

from benchmarks.common import in_another_process, print_table, timed_command
from setsc.wording import size_text


def write(folder: Path, family: str) -> None:
    from benchmarks.random_checkpoint import FULL_SIZE, write_checkpoint

    write_checkpoint(folder, FULL_SIZE[family], shards={"llada": 6, "dream": 4}[family])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=["llada", "dream"])
    parser.add_argument("--int8", action="store_true", help="add a row with 8-bit weights")
    parser.add_argument("--device", default="cpu")
    options, rows = parser.parse_args(), []
    for family in options.families:
        with tempfile.TemporaryDirectory() as name:
            in_another_process(write, Path(name), family)
            weights = sum(file.stat().st_size for file in Path(name).glob("*.safetensors"))
            for flags in [[], ["--int8"]][: 1 + options.int8]:
                run = timed_command(
                    *("classify", "--text", "Thanks!", "-l", "joy", "--scores", "--no-cache"),
                    *("--model", name, "--device", options.device, *flags),
                    *(["--dtype", "bfloat16"] if options.device == "cpu" else []),
                )
                score = json.loads(run.result)["scores"]["joy"]
                assert math.isfinite(score)
                sizes = [size_text(weights), size_text(run.memory), f"{run.memory / weights:.2f}"]
                rows.append([" ".join([family, *flags]), *sizes, f"{score:.3f}"])
    print_table(["Shape", "Weights in bf16", "Peak memory", "Ratio", "Score"], rows)


if __name__ == "__main__":
    main()
