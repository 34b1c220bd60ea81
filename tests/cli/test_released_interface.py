"""Every flag, parameter and JSON key of the release is still there.

tests/stored/interface.json was written by `surface`, run on the released code.
"""

import inspect
import json

import typer

from setsc import Classifier
from setsc.cli import app
from tests.support import ROOT


def key_paths(value, path=""):
    if isinstance(value, list):
        return set().union(*(key_paths(inner, path) for inner in value))
    if not isinstance(value, dict):
        return {path}
    return set().union(*(key_paths(inner, f"{path}.{key}") for key, inner in value.items()))


def surface(as_json, classify, tiny):
    labels = ["--labels", "labels.txt"]
    large = ["--model", tiny("llada"), "--prompt", "default", "--prompt", "topic"]
    fit = ["dev.csv", *labels, *large]
    outputs = {
        "calibrate": as_json("calibrate", *fit, "--cascade", 0.5),
        "within": as_json("calibrate", *fit, "--corpus", "test.csv", "--within", "1s"),
        "eval": as_json("eval", "test.csv", "--dev", *fit, "--few-shot", "--shortlist", 2),
        "distill": as_json(
            "distill", "test.csv", *labels, *large[:2], "--student", tiny("embedder")
        ),
        "explain": as_json("explain", "--text", "A refund. Now.", "-l", "a", *large[:2]),
        "diagnose": as_json("diagnose", "dev.csv", *labels, *large[:2], "--limit", 3),
        "classify": classify("test.csv", "--profile", "profile.json", "--scores", "--risk"),
    }
    found = {name: sorted(key_paths(output)) for name, output in outputs.items()}
    for name, command in typer.main.get_command(app).commands.items():
        found[f"flags of {name}"] = [flag for p in command.params for flag in p.opts if "-" in flag]
    found["Classifier"] = list(inspect.signature(Classifier).parameters)
    return found


def test_nothing_released_is_gone(as_json, classify, tiny, labelled, tiny_default_embedder):
    released = json.loads((ROOT / "tests/stored/interface.json").read_text())
    now = surface(as_json, classify, tiny)
    for part, names in released.items():
        assert set(names) - set(now[part]) == set(), part
