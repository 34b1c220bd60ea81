"""Every flag, parameter, key, column, file and HTTP path of each release is still there.

Each interface.json in tests/stored was written by `surface`, run on that release's code.
"""

import inspect
import json
import re
from pathlib import Path

import httpx
import pytest
import typer

from setsc import Classifier
from setsc.cli import app
from tests.servers import running
from tests.support import ROOT, read_csv, write_csv

LABELS = ["--labels", "labels.txt"]


def key_paths(value, path=""):
    if isinstance(value, list):
        return set().union(*(key_paths(inner, path) for inner in value))
    if not isinstance(value, dict):
        return {path}
    return set().union(*(key_paths(inner, f"{path}.{key}") for key, inner in value.items()))


def printed_json(as_json, classify, tiny):
    large = ["--model", tiny("llada"), "--prompt", "default", "--prompt", "topic"]
    small = ["--model", tiny("embedder")]
    fit = ["dev.csv", *LABELS, *large]
    Path("twin.csv").write_bytes(Path("dev.csv").read_bytes())
    mending = ["--examples", "test.csv", "--compare", "profile.json", "-o", "mended.json"]
    return {
        "calibrate": as_json("calibrate", *fit, "--cascade", 0.5),
        "within": as_json("calibrate", *fit, "--corpus", "test.csv", "--within", "1s"),
        "compare": as_json("calibrate", "dev.csv", "twin.csv", *LABELS, *small, *mending),
        "eval": as_json("eval", "test.csv", "--dev", *fit, "--few-shot", "--shortlist", 2),
        "distill": as_json(
            "distill", "test.csv", *LABELS, *large[:2], "--student", tiny("embedder")
        ),
        "explain": as_json("explain", "--text", "A refund. Now.", "-l", "a", *large[:2]),
        "diagnose": as_json("diagnose", "dev.csv", *LABELS, *large[:2], "--limit", 3),
        "discover": as_json(
            "discover", "dev.csv", "--since", "test.csv", "--profile", "profile.json", *small
        ),
        "classify": classify("test.csv", "--profile", "profile.json", "--scores", "--risk"),
    }


def written_files(on_cpu, tiny):
    profile = ["--profile", "profile.json"]
    write_csv(Path("in.csv"), [["text", "team"], ["A refund", "a"], ["", "b"], ["A crash", "b"]])
    outputs = ["-o", "out.csv", "--summary", "summary.csv", "--by", "team", "--report", "corpus"]
    extras = ["--scores", "--risk", "--corrections", "dev.csv"]
    on_cpu("classify", "in.csv", *profile, *outputs, *extras)
    on_cpu("eval", "test.csv", *profile, "--report", "rating")
    on_cpu("sample", "test.csv", *profile, "-o", "sheet.csv")
    on_cpu("discover", "dev.csv", "--model", tiny("embedder"), "-o", "draft.csv")
    tables = ("out.csv", "summary.csv", "sheet.csv", "draft.csv")
    columns = {f"columns of {name}": list(read_csv(Path(name))[0]) for name in tables}
    files = [path.as_posix() for name in ("corpus", "rating") for path in Path(name).iterdir()]
    return columns | {"files of --report": sorted(files)}


def http_replies():
    questions = {
        "a": {"type": "noul", "instructions": "Is it urgent?"},
        "b": {"type": "choice", "criteria": {"angry": None, "calm": None}},
        "c": {"type": "score", "criteria": ["Low", "High"]},
    }
    zero_shot = {"candidate_labels": ["a", "b"], "multi_label": True, "top_k": 1}
    requests = {
        "/classify": {"texts": ["A refund"]},
        "/": {"inputs": "A refund", "parameters": zero_shot},
        "/v1/systemone": {"state": "A refund", "questions": questions},
    }
    serve = ["serve", "--profile", "profile.json", "--port", 0, "--device", "cpu"]
    with running(*serve) as (_, address), httpx.Client(base_url=address, timeout=60) as client:
        replies = {f"POST {path}": client.post(path, json=body) for path, body in requests.items()}
        replies["a refusal"] = client.post("/classify", json={})
        replies["GET /health"] = client.get("/health")
        schema = client.get("/openapi.json").json()
        metrics = client.get("/metrics").text
    with running("label", "sheet.csv", *LABELS, "--no-browser") as (_, address):
        replies["label: GET sheet"] = httpx.get(f"{address}sheet")
        replies["label: GET rows"] = httpx.get(f"{address}rows/0")
        replies["label: PUT rows"] = httpx.put(f"{address}rows/0", json={"was": "", "labels": [0]})
    found = {
        name: [str(reply.status_code), *sorted(key_paths(reply.json()))]
        for name, reply in replies.items()
    }
    paths = schema["paths"]
    found["HTTP paths"] = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    records = schema["components"]["schemas"]
    found["HTTP fields"] = [f"{n}.{field}" for n in records for field in records[n]["properties"]]
    found["metrics"] = re.findall(r"^# TYPE (setsc_\w+)", metrics, re.M)
    return found


def signatures():
    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[f"flags of {name}"] = [flag for p in command.params for flag in p.opts if "-" in flag]
    found["Classifier"] = list(inspect.signature(Classifier).parameters)
    for name, member in vars(Classifier).items():
        if not name.startswith("_") and not isinstance(member, property):
            found[f"Classifier.{name}"] = list(
                inspect.signature(getattr(Classifier, name)).parameters
            )
    return found


@pytest.fixture
def surface(as_json, classify, on_cpu, tiny, labelled, tiny_default_embedder):
    printed = printed_json(as_json, classify, tiny)
    keys = {name: sorted(key_paths(output)) for name, output in printed.items()}
    return keys | written_files(on_cpu, tiny) | http_replies() | signatures()


def test_nothing_released_is_gone(surface):
    records = sorted((ROOT / "tests/stored").rglob("interface.json"))
    assert len(records) >= 2
    for record in records:
        for part, names in json.loads(record.read_text()).items():
            assert set(names) - set(surface[part]) == set(), part
