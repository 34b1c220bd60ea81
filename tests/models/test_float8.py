"""`--dtype float8`, which a CPU emulates."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from setsc.data.labels import Label
from setsc.fit.runtime import for_this_run, plain_recipe
from setsc.messages import SetscError
from setsc.models.devices import Hardware, detect
from setsc.models.linear import FLOAT8, Float8Linear
from setsc.profile import Profile
from setsc.profile.format import load_profile
from setsc.settings import Settings
from tests.support import LABELS, TEXTS, load, make_runner, spec_for

H100 = Hardware("cuda", 80 * 10**9, True, native_float8=True)
A100 = Hardware("cuda", 40 * 10**9, True)
TWO = [Label("a", "a"), Label("b", "b")]


def test_each_row_of_a_product_is_rounded_on_its_own_scale():
    linear = torch.nn.Linear(4, 2, dtype=torch.bfloat16).requires_grad_(False)
    linear.weight.copy_(torch.tensor([[448, 17.5, 0, 0], [0, 0, 448 / 64, 35 / 64]]))
    linear.bias.copy_(torch.tensor([0, 1]))
    x = torch.tensor([[0, 1.75, 0, 0], [0, 0, 0, 3584]], dtype=torch.bfloat16)
    # With three bits after the point, 17.5 becomes 18 and 35 becomes 36.
    expected = torch.tensor([[18 * 1.75, 1], [0, 36 / 64 * 3584 + 1]])
    assert Float8Linear(linear)(x).equal(expected.bfloat16())


@pytest.mark.parametrize("name", ["llada", "dream", "qwen3"])
def test_scores_move_a_little_and_are_cached_apart(tiny, runner, name):
    exact, narrow = (spec_for(tiny(name), dtype=dtype) for dtype in ("float32", "float8"))
    expected, found = (runner.scores(spec, TEXTS, LABELS).scores for spec in (exact, narrow))
    assert 0.01 < np.abs(found - expected).mean() < 0.3
    alone = make_runner(cache=False).scores(narrow, TEXTS[2:3], LABELS[:1]).scores
    assert alone.item() == pytest.approx(found[2, 0], abs=0.25)


def test_the_weights_are_held_once_in_8_bits(tiny):
    model = load(tiny("dream"), "float8").model
    products = [each for each in model.layers.modules() if isinstance(each, Float8Linear)]
    assert [each.weight.dtype for each in products] == [FLOAT8] * 8
    assert all(each.dim() == 1 for each in model.layers.parameters())


def test_it_is_never_the_default_and_leaves_the_other_models_as_they_are(
    tiny, tiny_default_embedder
):
    models = [str(tiny("llada")), str(tiny("deberta"))]

    def dtypes(**asked):
        recipe = plain_recipe(TWO, Settings(models, shortlist=1, **asked), H100)
        return [spec.dtype for spec in recipe.specs]

    assert dtypes() == ["float16"] * 3
    assert dtypes(dtype="float8") == ["float8", "float16", "float16"]


@pytest.mark.parametrize(
    ("name", "hardware", "more", "said"),
    [
        ("llada", A100, {}, "8.9 or later.*--dtype float16"),
        ("llada", Hardware("mps", 10**10, False), {}, "8.9 or later"),
        ("llada", H100, {"int8": True}, "Leave out --int8"),
        ("deberta", H100, {}, "diffusion or causal language model"),
    ],
)
def test_where_it_cannot_serve_it_is_refused(tiny, name, hardware, more, said):
    plain = Settings([str(tiny(name))])
    asked = replace(plain, dtype="float8", **more)
    with pytest.raises(SetscError, match=said):
        plain_recipe(TWO, asked, hardware)
    with pytest.raises(SetscError, match=said):
        for_this_run(Profile.of(plain_recipe(TWO, plain, hardware)), None, asked, hardware)


def test_a_profile_keeps_it_on_a_cpu_and_is_refused_on_an_older_card(tiny):
    saved = Profile.of(plain_recipe(TWO, Settings([str(tiny("llada"))], dtype="float8"), H100))
    assert for_this_run(saved, None, Settings(), detect("cpu")) == saved
    with pytest.raises(SetscError, match="--dtype float16"):
        load(tiny("llada"), "float8", A100)


@pytest.mark.usefixtures("labelled")
def test_calibrate_records_it_and_measures_what_it_costs(setsc, model):
    asked = ["dev.csv", *model, "--prompt", "default", "--device", "cpu", "--dtype", "float8"]
    assert "float8" in setsc("calibrate", *asked, "--verbose").stdout
    assert load_profile(Path("profile.json")).recipe.scorers[0].dtype == "float8"
    cost = load_profile(Path("profile.json")).record.shortcuts["float8"]
    assert 0 < cost["mean_distance"] < 0.1
    assert {"speed_up", "decisions_changed", "micro_f1_change"} <= cost.keys()


@pytest.mark.usefixtures("labelled", "tiny_default_embedder")
@pytest.mark.parametrize("has_float8", [True, False])
def test_within_offers_it_and_reading_once_on_a_card_that_has_it(
    as_json, model, monkeypatch, has_float8
):
    def rate(runner, spec, *_):
        return 1e5 * (1.8 if spec.dtype == "float8" else 1)

    card = replace(detect("cpu"), native_float8=has_float8)
    monkeypatch.setattr("setsc.scoring.hosts.detect", lambda _: card)
    monkeypatch.setattr("setsc.fit.timing.tokens_a_second", rate)
    Path("corpus.csv").write_text("text\n" + "".join(f"{n} {'word ' * 20}\n" for n in range(9)))
    asked = ["--corpus", "corpus.csv", "--within", "1h", "--prompt", "default"]
    routes = {route["name"] for route in as_json("calibrate", "dev.csv", *model, *asked)["routes"]}
    assert {"exact", "read-once"} <= routes
    assert routes & {"float8", "read-once float8"} == (
        {"float8", "read-once float8"} if has_float8 else set()
    )
