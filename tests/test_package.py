import ast
import os
import subprocess
import sys

import setsc
from tests.support import ROOT, json_lines


def test_the_public_names():
    assert sorted(setsc.__all__) == ["Classifier", "SetscError"]


def test_the_wheel_runs_outside_the_checkout(tiny, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        "site",
    ]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True)
    package = tmp_path / "site/setsc"
    for name in ("py.typed", "evaluation/benchmarks.toml", "reports/pages.html"):
        assert (package / name).is_file()
    # Only the installed copy has this template, so the run proves which copy it used.
    (package / "prompts/topic.toml").rename(package / "prompts/installed.toml")
    asked = [
        "classify",
        "--text",
        "Hi",
        "-l",
        "a",
        "--prompt",
        "installed",
        "--model",
        tiny("llada"),
    ]
    done = subprocess.run(
        [tmp_path / "site/bin/setsc", *asked],
        env=os.environ | {"PYTHONPATH": str(package.parent)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    assert list(json_lines(done.stdout)[0]["probabilities"]) == ["a"]


def test_calibration_and_evaluation_need_no_torch():
    modules = (
        "setsc.calibration.selection, setsc.profile.format, setsc.runtime, setsc.reports.pages"
    )
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"],
        check=True,
    )


LAYERS = [
    ["cli", "classifier", "__main__", "__init__"],
    ["runtime"],
    ["workflows"],
    ["settings"],
    ["jobs", "evaluation", "profile"],
    ["calibration", "scoring"],
    ["models"],
    ["files"],
    ["labels", "sampling", "storage", "visible", "wording"],
    ["errors"],
]


def test_imports_run_one_way():
    depth = {name: index for index, names in enumerate(LAYERS) for name in names}
    for file in (ROOT / "setsc").rglob("*.py"):
        own = file.relative_to(ROOT / "setsc").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("setsc."):
                other = node.module.split(".")[1]
                assert other == own or depth[other] > depth[own] or own[0] == "_", (file, other)
