import ast
import os
import shutil
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import httpx

import setsc
from tests.servers import running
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
    for name in ("py.typed", "report/benchmarks.toml", "report/templates/page.html"):
        assert (package / name).is_file()
    # Only the installed copy has this template, so the run proves which copy it used.
    shutil.copy(package / "prompts/topic.toml", package / "prompts/installed.toml")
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

    installed = {
        "program": [tmp_path / "site/bin/setsc"],
        "env": os.environ | {"PYTHONPATH": str(package.parent)},
    }
    with running("serve", *asked[3:], "--port", 0, **installed) as (_, address):
        assert httpx.post(f"{address}/classify", json={"texts": ["Hi"]}).is_success
    (tmp_path / "dev.csv").write_text("text,your_labels\nHi,\n")
    with running("label", "dev.csv", "-l", "a", "--no-browser", **installed) as (_, address):
        assert all(httpx.get(address + name).is_success for name in ("", "page.js", "page.css"))


def test_calibration_and_evaluation_need_no_torch():
    modules = "setsc.heads.head, setsc.profile.format, setsc.fit.runtime, setsc.report.pages"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"],
        check=True,
    )


LAYERS = [
    ["__main__", "__init__"],
    ["cli"],
    ["web", "api"],
    ["workflows"],
    ["project"],
    ["fit"],
    ["report"],
    ["settings"],
    ["profile"],
    ["heads", "scoring"],
    ["models"],
    ["data"],
    ["storage"],
    ["messages"],
]


def module_name(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(file): file for file in (ROOT / "setsc").rglob("*.py")}


def imported_by(source):
    """Our modules that the source imports, in any form and at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                if node.module in MODULES:
                    yield inner if inner in MODULES else node.module


IMPORTS = {name: set(imported_by(file.read_text("utf-8"))) for name, file in MODULES.items()}


def test_every_form_of_import_is_seen():
    source = "import setsc.storage\nfrom setsc import api\ndef f(): from setsc.cli import app"
    assert set(imported_by(source)) == {"setsc.storage", "setsc.api", "setsc.cli"}


def test_imports_run_down_the_layers():
    depth = {name: index for index, names in enumerate(LAYERS) for name in names}

    def part(module):
        return module.split(".")[1] if "." in module else "__init__"

    for module, others in IMPORTS.items():
        for other in others:
            is_below = depth[part(other)] > depth[part(module)]
            assert is_below or part(other) == part(module), (module, other)


def test_imports_make_no_circle():
    order = list(TopologicalSorter(IMPORTS).static_order())  # A circle raises, and is named.
    assert set(order) == set(MODULES)


def test_no_class_name_is_used_twice():
    trees = (ast.parse(file.read_text("utf-8")) for file in MODULES.values())
    names = [n.name for tree in trees for n in ast.walk(tree) if isinstance(n, ast.ClassDef)]
    assert [name for name, count in Counter(names).items() if count > 1] == []
