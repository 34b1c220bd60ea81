"""A project from start to end on examples/, whose labels stand in for a person's answers."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SETSC = [sys.executable, "-m", "setsc"]


def setsc(*arguments: str) -> None:
    print("\n$ setsc", *arguments, flush=True)
    subprocess.run([*SETSC, *arguments], check=True)


def status() -> dict:
    return json.loads(subprocess.check_output([*SETSC, "status", "--json", "--quiet"]))


def answer(sheet: str, gold: dict[str, str]) -> None:
    book = openpyxl.load_workbook(sheet)
    header, *rows = book.worksheets[0].iter_rows()
    for cells in rows:
        row = {name.value: cell for name, cell in zip(header, cells, strict=True)}
        labels = gold[row["id"].value]
        if "your_labels" in row:
            row["your_labels"].value = labels or "none"
        elif not row["your_answer"].value:
            row["your_answer"].value = "yes" if row["label"].value in labels.split("; ") else "no"
    book.save(sheet)
    print(f"\nIn place of `setsc label`, {sheet} is filled in from the examples' labels.")


def main(folder: str, *flags: str) -> None:
    rows = []
    for name in ("dev.csv", "test.csv"):
        rows += csv.DictReader((EXAMPLES / name).read_text("utf-8").splitlines(keepends=True))
    Path(folder).mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    if not Path("setsc.toml").exists():
        with Path("tickets.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["id", "text"], *([r["id"], r["text"]] for r in rows)])
        shutil.copy(EXAMPLES / "labels.txt", ".")
        setsc("init", "tickets.csv", "--labels", "labels.txt", *flags)
    while (command := (now := status())["next"].split()[1]) in ("label", "calibrate", "classify"):
        unfinished = [each["file"] for each in now["sheets"] if each["answered"] < each["rows"]]
        if unfinished:
            answer(unfinished[0], {row["id"]: row["labels"] for row in rows})
        else:
            setsc("sample" if command == "label" else command)
    print(f"\nOpen {Path(folder, 'report', 'report.html')}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
