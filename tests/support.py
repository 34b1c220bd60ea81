"""Small things that many tests need."""

import csv
import json
import sys
from pathlib import Path

import pytest

from benchmarks.common import spec_of
from setsc.data.labels import Label
from setsc.fit.observing import Observer, observe
from setsc.fit.runtime import Runtime
from setsc.messages import SetscError
from setsc.models import hub, loading
from setsc.models.devices import Precision, detect
from setsc.models.loading import loader_for
from setsc.profile import Recipe
from setsc.settings import Settings

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
CASES = ROOT / "tests/cases"
SETSC = [sys.executable, "-m", "setsc"]
TEXTS = [
    "I was charged twice.",
    "The app crashes when I open the settings page, every single time.",
    "Thanks!",
    "Où est ma commande ? 注文はどこですか",
]
LABELS = ["billing", "a software bug", "praise"]


def shared(*parts):
    """A file from the repository's own tests, or else from the folder beside the checkout."""
    if parts[0] != "data" and (own := ROOT.joinpath("tests", *parts)).exists():
        return own
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"needs ../shared/{'/'.join(parts)}")
    return path


def downloaded(name):
    try:
        checkpoint = hub.find(name)
        hub.fetch_weights(checkpoint)
    except SetscError as error:
        if not str(error).startswith("Could not download") and "does not offer" not in str(error):
            raise
        pytest.skip(f"needs the model {name}: {error}")
    return checkpoint


def spec_for(model, prompt="default", **options):
    return spec_of(model, prompt, **{"dtype": "float32", "device": "cpu"} | options)


def make_runner(device="cpu", cache=True, **more):
    return Runtime(Settings(device=device, no_cache=not cache, **more)).runner


def load(folder, dtype="float32", hardware=None):
    checkpoint = hub.find(str(folder))
    loader = loader_for(checkpoint)
    return loading.loaded.get(loader, checkpoint, hardware or detect("cpu"), Precision(dtype))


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


def evidence_of(runner, spec, texts, suppliers=None):
    """What a few-shot fit on this embedder sees, with anchors from the `suppliers`."""
    recipe = Recipe(tuple(Label(name, name) for name in LABELS), ()).in_one_pass(spec)
    pool = Observer(runner, suppliers) if suppliers else None
    return observe(Observer(runner, texts), recipe, None, pool).evidence
