"""Small things that many tests need."""

import csv
import json
import sys
from pathlib import Path

import pytest

from setsc.errors import SetscError
from setsc.jobs.specs import ModelChoice, make_specs
from setsc.models import hub
from setsc.models.devices import detect

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
SETSC = [sys.executable, "-m", "setsc"]
TEXTS = [
    "I was charged twice.",
    "The app crashes when I open the settings page, every single time.",
    "Thanks!",
    "Où est ma commande ? 注文はどこですか",
]
LABELS = ["billing", "a software bug", "praise"]


def shared(*parts):
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"needs ../shared/{'/'.join(parts)}")
    return path


def downloaded(name):
    try:
        checkpoint = hub.find(name)
        hub.fetch_weights(checkpoint)
    except SetscError as error:
        pytest.skip(f"needs the model {name}: {error}")
    return checkpoint


def spec_for(model, prompt="default", **options):
    choice = ModelChoice([str(model)], [str(prompt)], **{"dtype": "float32"} | options)
    return make_specs(choice, detect("cpu"))[0]


def flags(labels=LABELS):
    return [part for label in labels for part in ("-l", label)]


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return path


def read_csv(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter=delimiter))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
