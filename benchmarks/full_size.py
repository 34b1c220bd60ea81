"""Peak memory of the command on a full-size checkpoint with random weights. Needs 17 GB of disk."""

import argparse
import gc
import json
import math
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.common import in_another_process, print_table, timed_command
from setsc.messages import size_text


def write(folder: Path, family: str) -> None:
    from benchmarks.random_checkpoint import FULL_SIZE, write_checkpoint

    write_checkpoint(folder, FULL_SIZE[family], shards={"llada": 6, "dream": 4}[family])


def print_loads(model: str, running: list[str]) -> None:
    """Fit a few-shot profile with a shortlist, and use it on several blocks of documents.

    That makes the large model and the embedder take turns. The commands run in this process, so
    that the loads can be counted.
    """
    from typer.testing import CliRunner

    from setsc.cli import app
    from setsc.models import loading
    from setsc.scoring import runner

    runner._BLOCK_DOCUMENTS = 2
    folder = Path(model).parent
    rows = ["Thanks!,joy", "Go away.,anger", "Lovely.,joy", "Awful!,anger", "Yay,joy", "Grr,anger"]
    (folder / "dev.csv").write_text("\n".join(["text,labels", *rows]))
    (folder / "new.txt").write_text("Great\nNo\nHooray\nUgh")
    profile = folder / "profile.json"
    fitting = ["--model", model, "--prompt", "default", "--few-shot", "--shortlist", 1]
    commands = [
        ["calibrate", folder / "dev.csv", *fitting, "-o", profile],
        ["classify", folder / "new.txt", "--lines", "--profile", profile],
    ]
    found = []
    for command in commands:
        loading.loaded = loading.LoadedModels()
        gc.collect()
        with patch.object(loading, "load_engine", wraps=loading.load_engine) as load:
            result = CliRunner().invoke(app, [*map(str, command), *running, "--no-cache"])
        if result.exit_code:
            sys.exit(result.stderr)
        found.append([command[0], load.call_count])
    print_table(["Command", "Loads of the large model"], found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", default=["llada", "dream"])
    parser.add_argument("--int8", action="store_true", help="add a row with 8-bit weights")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--few-shot", action="store_true", help="count a few-shot profile's loads")
    parser.add_argument("--dtype", help="default: bfloat16 on a CPU, and float16 on a GPU")
    options = parser.parse_args()
    dtype = options.dtype or ("bfloat16" if options.device == "cpu" else "float16")
    running = ["--device", options.device, "--dtype", dtype]
    rows = []
    for family in options.families:
        with tempfile.TemporaryDirectory() as folder:
            name = str(Path(folder, family))
            in_another_process(write, Path(name), family)
            weights = sum(file.stat().st_size for file in Path(name).glob("*.safetensors"))
            for flags in [[], ["--int8"]] if options.int8 else [[]]:
                run = timed_command(
                    *("classify", "--text", "Thanks!", "-l", "joy", "--scores", "--no-cache"),
                    *("--model", name, *running, *flags),
                )
                score = json.loads(run.result)["scores"]["joy"]
                assert math.isfinite(score)
                sizes = [size_text(weights), size_text(run.memory), f"{run.memory / weights:.2f}"]
                rows.append([" ".join([family, *flags]), *sizes, f"{score:.3f}"])
            if options.few_shot:
                in_another_process(print_loads, name, running)
    print_table(["Shape", "Weights in bf16", "Peak memory", "Ratio", "Score"], rows)


if __name__ == "__main__":
    main()
