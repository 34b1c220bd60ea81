"""Every flag and its help, by panel. A command has a flag by having a parameter of its name."""

import inspect
from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from typing import Annotated, get_args, get_origin

import typer

from setsc.settings import Settings, least_of

# An entry that starts with a command's name is for that command alone.
FLAGS = {
    "Input": {
        "--text-column NAME": "The column to read, or a path such as a.b. Several are joined.",
        "--id-column NAME": "The column of ids.",
        "--lines": "Each line of a text file is a document.",
        "--split --sheet NAME": "A split, or a sheet.",
        "--header-row N": "The header's row. 0: none; columns are 1, 2…",
        "--encoding NAME": "A text file's, such as cp1250.",
        "--join COLUMN": "Rows with the same value there are one document.",
        "--input-format F": "Standard input holds csv, tsv or jsonl.",
        "--unique/--no-unique": "Keep just the last row of each id, or every row.",
        "init --limit N": "The rows of the first sheet (200).",
        "calibrate --limit N": "Use a seeded sample of N rows, and not all that time allows.",
        "classify --limit N": "Label only the first N documents.",
        "sample --limit N": "How many rows (200; with --profile, 100).",
        "eval --limit N": "Use only the first N test documents.",
        "explain --limit N": "Explain the first N documents (10).",
        "diagnose --limit N": "Check a seeded sample of N documents (50).",
        "distill --limit N": "The teacher labels a seeded sample of N (1000; for static, three "
        "minutes' worth).",
        "--config FILE": "Take flags from this file, and not setsc.toml.",
        "--no-config": "Take no flags from a file.",
        "--gold-column NAME": "The column of true labels. Repeat it for 0/1 columns.",
        "--random": "Your own rows are a random sample, so estimate shares.",
        "--text TEXT": "One document. Repeatable.",
        "--corrections FILE": "A sheet whose labels replace the model's. Repeatable.",
        "--skip FILE": "Leave out this sheet's rows. Repeatable.",
        "--since OLD": "Put first what has grown since this file.",
        "--data-dir DIR": "Read the benchmark from here, not the hub.",
        "distill --dev FILE": "A labelled file, to rate the student. Repeatable.",
        "distill --dev-split NAME": "That file's split or sheet.",
    },
    "Labels": {
        "-l --label TEXT": "One label. Repeatable.",
        "--labels FILE": "One label a line, as `name` or `name = description`; JSON; or a table.",
        "--otherwise NAME": "The name for a document that gets no label.",
        "--profile FILE": "Supplies the labels, model, prompt and calibration.",
        "sample --profile FILE": "Pick the rows that would teach this profile most.",
        "discover --profile FILE": "Put first what its labels miss.",
        "--questions N": "With --profile: about N yes/no questions, which both teach and measure.",
        "--about LABEL": "Ask only about this label. Repeatable.",
    },
    "Model": {
        "--model NAME": "An alias (llada, dream, deberta, minilm, e5-base…), hub id or folder. "
        "The default is LLaDA on a big GPU, otherwise deberta. Repeat it for an ensemble.",
        "--prompt NAME|FILE|TEXT": "A template (see `setsc prompts`), file, or {label} text.",
        "--max-tokens N": "How much is read at a time: 600, or what fits.",
        "--long HOW": "For a long text: whole (the default), cut, or its max window.",
        "--read-once": "Read a document once for all labels: far faster on long ones.",
        "--clean/--no-clean": "Remove HTML and quoted replies (the default).",
        "--endpoint URL": "Score on this server, such as http://localhost:8000/v1. --model is its "
        "name for the model.",
        "--student NAME": "An embedding model (minilm), static, or static:MODEL.",
    },
    "Output": {
        "--by COLUMN": "Split the summary by a column, or by two. For dates: COLUMN:month, or "
        ":day, :week, :quarter or :year.",
        "explain --by UNIT": "Hide each sentence or word. auto: words if one sentence.",
        "--outcome COLUMN": "Show how each label goes with this number. COLUMN:1..5 gives its "
        "scale.",
        "--weight COLUMN": "Weight the rows by this column.",
        "--keep-format": "Write the input back as it was, with columns added.",
        "--risk": "Add each row's expected number of mistakes.",
        "--one-hot": "Add a column of 0 or 1 for each label to a table.",
        "--tone": "Say if the writer is positive or negative about each label.",
        "--quiet": "Say nothing but warnings and errors.",
        "label -o --output FILE": "For two sheets: the settled one (settled.xlsx).",
        "calibrate -o --output FILE": "Where the profile goes (profile.json).",
        "classify -o --output FILE": "A .csv, .tsv, .xlsx, .parquet, .jsonl or .json file.",
        "sample -o --output FILE": "The sheet to fill in, such as dev.xlsx.",
        "discover -o --output FILE": "Draft a table of labels here.",
        "distill -o --output FILE": "Where the student's profile goes (student.json).",
        "export -o --output DIR": "The folder to write (exported).",
        "label --port N": "The port to listen on. Any that is free, by default.",
        "serve --port N": "The port to listen on. 8000 by default, and 0 for any that is free.",
        "--no-browser": "Only print the address.",
        "--force": "Replace a file that setsc did not write.",
        "--report DIR": "Write report.html into this folder.",
        "--json": "Print one JSON object instead of tables.",
        "explain --json": "Print a JSON object for each document.",
        "--verbose": "Also show each prompt, method and route tried.",
        "--output-format F": "Print csv, tsv or jsonl, with all columns.",
        "--scores": "Add the raw scores.",
        "--summary FILE": "Save each label's count and share.",
        "--dry-run": "Show what the job would take, and stop.",
        "--host ADDRESS": "127.0.0.1 by default. Others need SETSC_SERVER_KEY.",
    },
    "Decision": {
        "--threshold P": "Give a label from this probability up: 0.5, or the profile's.",
        "--min-labels K": "Give each document at least K.",
        "--max-labels K": "Give each document at most K.",
    },
    "Calibration": {
        "--method NAME": "A zero-shot fit: temperature (the paper's), or pooled.",
        "--few-shot/--zero-shot": "Learn from the dev texts, or do not.",
        "--objective NAME": "The F1 to aim for: micro, macro or balanced (the default).",
        "--min-precision P": "The least precision for each label.",
        "--min-recall R": "The least recall for each label.",
        "--cost-fp C": "The cost of a wrong label; sets the threshold.",
        "--cost-fn C": "The cost of a missed label; sets the threshold.",
        "--cascade F": "Send only the uncertain share F of pairs to the large model.",
        "--within TIME": "Take the best route that labels --corpus in 90s, 30m or 2h.",
        "--examples FILE": "Labelled rows that you sought out. They only teach.",
        "--compare OLD": "Show each label beside this profile's.",
        "--corpus FILE": "The unlabelled documents, for --within and for checks.",
        "--corpus-split NAME": "Their split or sheet.",
        "--new-label NAME": "A label that came after dev was labelled. Repeatable.",
        "eval --dev FILE": "Calibrate on this labelled file first.",
        "eval --dev-split NAME": "Dev's split or sheet, in --dev or in FILE.",
        "--dev-limit N": "Use a seeded sample of N dev rows.",
    },
    "Advanced": {
        "--device NAME": "auto, cpu, cuda, cuda:N or mps.",
        "--dtype NAME": "auto, float32, float16, bfloat16 or float8.",
        "--mode NAME": "For mask-slot models: per-label (the default), all-masked, permuted or "
        "jsr. The paper found jsr harmful.",
        "--shortlist K": "Score only each document's K most similar labels.",
        "--int8": "8 bits: an 8B model fits 12 GB, and some CPUs are faster.",
        "--batch-tokens N": "Tokens in a batch: 2048 to 32768, by device and model.",
        "--no-cache": "Neither read nor write the cache.",
        "--seed N": "Seeds samples and folds (0).",
        "--workers N": "Score on N Dask workers, one GPU each.",
        "--scheduler ADDRESS": "Use this Dask scheduler's workers.",
    },
}
# The parameters that are not called as their flags are.
_FLAG_OF = {
    "as_json": "json",
    "dev_file": "dev",
    "dev_files": "dev",
    "folder": "output",
    "gold_columns": "gold-column",
    "is_random": "random",
    "profile_file": "profile",
    "text_columns": "text-column",
    "texts": "text",
    "unit": "by",
}
_MOST = {"port": 65535, "questions": 8000}


@cache
def _entries(name: str) -> dict[str, tuple[str, list[str], str]]:
    """The panel, usage and help of a parameter's flag, by the command that they are for, if one."""
    flag = "--" + _FLAG_OF.get(name, name.replace("_", "-"))
    found = {}
    for panel, entries in FLAGS.items():
        for usage, help in entries.items():
            if flag in usage.replace("/", " ").split():
                owner = usage.partition("-")[0]
                found[owner.strip()] = panel, usage.removeprefix(owner).split(), help
    return found


def settings_in(*panels: str) -> tuple[str, ...]:
    return tuple(each.name for each in fields(Settings) if _entries(each.name)[""][0] in panels)


# The names of the settings that a command may take, by group.
SCORING = settings_in("Model", "Advanced")
DECIDING = settings_in("Decision")
FITTING = tuple(name for name in settings_in("Calibration") if name != "within")


def as_option(parameter: inspect.Parameter, command: str, is_usual: bool) -> inspect.Parameter:
    """As typer takes it. --help opens with the usual ones."""
    name, kind = parameter.name, parameter.annotation
    if get_origin(kind) is Annotated or kind is typer.Context:  # It is typer's already.
        return parameter
    if get_origin(kind) is Sequence:
        kind, parameter = list[str] | None, parameter.replace(default=None)
    elif {str, float} <= set(get_args(kind)):
        kind = str | None
    panel, usage, help = _entries(name).get(command) or _entries(name)[""]
    option = typer.Option(
        *(word for word in usage if word.startswith("-")),
        help=help,
        metavar=None if usage[-1].startswith("-") else usage[-1],
        min=least_of(name, kind),
        max=_MOST.get(name),
        rich_help_panel=None if is_usual else panel,
        show_default=False,
    )
    return parameter.replace(annotation=Annotated[kind, option])
