import copy
import gc
import hashlib
import json
import os
import pickle
import shutil
from contextlib import closing
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from unittest.mock import patch

# The models are tiny, and threads would only get in the way of the other test processes.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
import torch
import typer.testing
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from setsc.cli import app, terminal
from setsc.heads import pooled
from tests.chat_server import KEY, chat_server
from tests.support import json_lines, make_runner, write_csv
from tests.tiny_models import write_tiny

if find_spec("triton") and not torch.cuda.is_available():
    # Triton chooses its interpreter as a kernel is defined, and transformers may import it first.
    with patch.dict(os.environ, TRITON_INTERPRET="1"):
        import_module("setsc.models.kernels")

typer.testing._get_command = cache(typer.testing._get_command)  # It is slow to build.
gc.set_threshold(100_000)  # With torch loaded, each full collection takes long.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def each_regression_once():
    """Many tests begin with the same calibration, most of whose time this pure function takes."""
    fitted = {}
    regress = pooled.regress

    def remembered(*given, **more):
        key = hashlib.sha256(pickle.dumps([given, more])).digest()
        if key not in fitted:
            fitted[key] = regress(*given, **more)
        return copy.deepcopy(fitted[key])

    with patch.object(pooled, "regress", remembered):
        yield


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("SETSC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "120")
    for console in (terminal.out, terminal.err):  # They may have read the width before that.
        monkeypatch.setattr(console, "_width", 120)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model, by the names in tiny_models.py."""
    return cache(lambda name: write_tiny(name, tmp_path_factory.mktemp(name)))


@pytest.fixture
def model(tiny):
    return ["--model", tiny("llada")]


@pytest.fixture
def copy_of(tiny, tmp_path):
    return lambda name: shutil.copytree(tiny(name), tmp_path / f"copy-of-{name}")


@pytest.fixture
def tiny_default_embedder(tiny, monkeypatch):
    monkeypatch.setattr("setsc.fit.specs.DEFAULT_EMBEDDER", str(tiny("embedder")))
    monkeypatch.setattr("setsc.fit.specs.LARGER_EMBEDDER", "./not-to-be-had")


@pytest.fixture
def runner():
    with closing(make_runner("cpu")) as made:
        yield made


@pytest.fixture
def server(monkeypatch):
    """A mock for --endpoint, whose key is set."""
    monkeypatch.setenv("SETSC_API_KEY", KEY)
    monkeypatch.setattr("setsc.scoring.connection._BACKOFF", 0.0002)
    with chat_server() as made:
        yield made


@pytest.fixture
def setsc():
    """Runs a command in this process, and checks its exit code."""

    def run(*arguments, code=0, input=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        assert "unexpectedly" not in result.stderr
        return result

    return run


@pytest.fixture
def on_cpu(setsc):
    """In float32. A fit is zero-shot unless asked otherwise, since few-shot needs an embedder."""

    def run(*given, **more):
        fits = given[0] == "calibrate" or (
            given[0] == "eval" and {"--dev", "--dev-split"} & {*given}
        )
        is_asked = {"--few-shot", "--within", "--examples", "--method"} & {*given}
        zero_shot = ["--zero-shot"] if fits and not is_asked else []
        return setsc(*given, *zero_shot, "--device", "cpu", "--dtype", "float32", **more)

    return run


@pytest.fixture
def classify(on_cpu):
    """The records that `classify` prints."""
    return lambda *given, **more: json_lines(on_cpu("classify", *given, **more).stdout)


@pytest.fixture
def as_json(on_cpu):
    return lambda *given: json.loads(on_cpu(*given, "--json").stdout)


@pytest.fixture
def labelled(tmp_path):
    """dev.csv, test.csv and labels.txt, in which a label applies if its word is in the text."""
    names = ["refund", "crash", "thanks"]
    (tmp_path / "labels.txt").write_text("\n".join(names))
    for file, numbers in (("dev.csv", range(40)), ("test.csv", range(40, 64))):
        rows = [["id", "text", "labels"]]
        for number in numbers:
            given = [name for bit, name in enumerate(names) if number >> bit & 1]
            rows.append([f"T{number}", f"{number}: {' and '.join(given)}", "; ".join(given)])
        write_csv(tmp_path / file, rows)
    return names
