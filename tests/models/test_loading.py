import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.random_checkpoint import FULL_SIZE
from setsc.fit.specs import choose_model
from setsc.messages import SetscError
from setsc.models import hub, linear
from setsc.models.checkpoint import nli_classes
from setsc.models.devices import Hardware, Precision, detect
from setsc.models.linear import quantize
from setsc.scoring import hosts
from setsc.settings import Settings
from tests.support import LABELS, TEXTS, downloaded, edit_json, load, spec_for


def rewrite_tensors(folder, change):
    for shard in folder.glob("*.safetensors"):
        save_file({name: change(name, t.clone()) for name, t in load_file(shard).items()}, shard)


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("llada", "alibi", True),
        ("llada", "block_type", "sequential"),
        ("llada", "weight_tying", True),
        ("llada", "include_qkv_bias", True),
        ("dream", "rope_scaling", {"type": "yarn"}),
        ("dream", "use_sliding_window", True),
        ("dream", "hidden_act", "gelu"),
    ],
)
def test_an_unimplemented_switch_is_refused_by_name_without_weights(tmp_path, family, key, value):
    (tmp_path / "config.json").write_text(json.dumps(FULL_SIZE[family] | {key: value}))
    with pytest.raises(SetscError, match=key):
        hub.find(str(tmp_path))


def test_another_architecture_is_refused_by_name(tmp_path):
    config = {"model_type": "llada", "architectures": ["LLaDAMoEModel"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SetscError, match="LLaDAMoEModel"):
        hub.find(str(tmp_path))


def test_a_folder_without_a_config_names_the_file(tmp_path):
    with pytest.raises(SetscError, match=r"no config\.json"):
        hub.find(str(tmp_path))


def test_a_misspelt_alias_gets_a_suggestion():
    with pytest.raises(SetscError, match="Did you mean 'deberta'"):
        hub.find("debreta")


def test_a_failed_download_is_one_line(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route\nand much more")

    monkeypatch.setattr("huggingface_hub.model_info", offline)
    with pytest.raises(SetscError, match=r"^Could not download nobody/nothing \(no route\)\. .*$"):
        hub.find("nobody/nothing")


def test_a_missing_shard_is_named(copy_of):
    shard = min((folder := copy_of("llada")).glob("*.safetensors"))
    shard.unlink()
    with pytest.raises(SetscError, match=shard.name):
        load(folder)


def test_a_truncated_shard_is_named(copy_of):
    shard = min((folder := copy_of("dream")).glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(SetscError, match=shard.name):
        load(folder)


@pytest.mark.parametrize("change", [{"n_layers": 1}, {"n_layers": 3}, {"mlp_hidden_size": 32}])
def test_a_config_that_does_not_fit_its_weights_is_refused(copy_of, change):
    edit_json((folder := copy_of("llada")) / "config.json", **change)
    with pytest.raises(SetscError, match=r"model\.transformer\.blocks"):
        load(folder)


def test_a_model_too_big_for_the_device_says_what_to_try(copy_of):
    with pytest.raises(SetscError, match="--int8"):
        load(copy_of("llada"), hardware=replace(detect("cpu"), memory=1000))


@pytest.mark.parametrize(
    ("device", "gigabytes", "int8", "model"),
    [
        ("cuda", 24, False, "llada"),
        ("cuda", 12, False, "deberta"),
        ("cuda", 12, True, "llada"),
        ("cpu", 512, False, "deberta"),
    ],
)
def test_auto_takes_llada_only_on_a_big_gpu(device, gigabytes, int8, model):
    hardware = Hardware(device, gigabytes * 10**9, native_bfloat16=True)
    assert choose_model("auto", Settings(int8=int8), hardware) == model


def test_default_precisions():
    machines = [("cuda", True), ("mps", False), ("cpu", True), ("cpu", False)]
    found = [Hardware(device, 1, native).dtype for device, native in machines]
    assert found == ["float16", "float16", "bfloat16", "float32"]


def test_nli_classes_come_from_the_config():
    three = {"id2label": {"0": "CONTRADICTION", "1": "NEUTRAL", "2": "ENTAILMENT"}}
    assert nli_classes(three, "m") == (2, 0)
    assert nli_classes({"label2id": {"not_entailment": 0, "entailment": 1}}, "m") == (1, 0)
    with pytest.raises(SetscError, match="not an NLI model"):
        nli_classes({"id2label": {"0": "NEGATIVE", "1": "POSITIVE"}}, "m")


def test_local_weights_are_known_by_their_content(tiny, copy_of):
    folder = copy_of("llada")
    assert spec_for(folder).key == spec_for(tiny("llada")).key
    rewrite_tensors(folder, lambda name, tensor: tensor * 2)
    assert spec_for(folder).key != spec_for(tiny("llada")).key


@pytest.mark.parametrize(
    ("factor", "said"),
    [(2.0**14, "scored again in bfloat16"), (2.0**20, "does not fit in float16")],
)
def test_a_float16_overflow_is_scored_in_bfloat16(copy_of, runner, caplog, factor, said):
    folder = copy_of("llada")
    rewrite_tensors(folder, lambda n, t: t * factor if "up_proj" in n else t)
    half = runner.scores(spec_for(folder, dtype="float16"), TEXTS, LABELS).scores
    assert said in caplog.text
    np.testing.assert_allclose(
        half, runner.scores(spec_for(folder), TEXTS, LABELS).scores, atol=0.25
    )


def test_weights_that_are_not_numbers_give_an_error_and_no_score(copy_of, runner):
    rewrite_tensors(folder := copy_of("dream"), lambda name, tensor: tensor * torch.nan)
    with pytest.raises(SetscError, match="not a finite number"):
        runner.scores(spec_for(folder), TEXTS, LABELS)


@pytest.mark.parametrize("name", ["llada", "qwen2", "deberta", "masked", "embedder"])
def test_eight_bits_score_nearly_the_same(tiny, runner, name):
    full, small = (
        runner.scores(spec_for(tiny(name), int8=int8), TEXTS, LABELS).scores for int8 in (0, 1)
    )
    # A random embedder's cosines are all near 1, so rescaling them magnifies any error.
    assert 0 < np.abs(full - small).max() < (1 if name == "embedder" else 0.5)


def test_eight_bit_weights_do_not_overflow_float16():
    layer = torch.nn.Sequential(torch.nn.Linear(256, 4)).requires_grad_(False)
    layer[0].weight.fill_(0.01)
    expected = layer(x := torch.full((1, 256), 900.0))
    quantize(layer.half(), Precision("float16", int8=True))
    torch.testing.assert_close(layer(x.half()).float(), expected, rtol=0.02, atol=0)


def test_eight_bit_weights_bear_the_bfloat16_retry(copy_of, runner):
    rewrite_tensors(folder := copy_of("llada"), lambda n, t: t * 2.0**14 if "up_proj" in n else t)
    half, full = (
        runner.scores(spec_for(folder, dtype=dtype, int8=True), TEXTS, LABELS).scores
        for dtype in ("float16", "float32")
    )
    np.testing.assert_allclose(half, full, atol=0.25)


def test_this_cpus_integer_kernel_is_exact():
    weight, scale = torch.full((64, 768), -63, dtype=torch.int8), torch.ones(64)
    x = torch.full((33, 768), 255, dtype=torch.uint8)
    assert (linear.cpu_kernel()(weight, scale)(x) == -63 * 127 * 768).all()


def test_an_integer_kernel_that_saturates_is_not_used(monkeypatch, caplog):
    def saturating(*given):
        return lambda x: linear.in_floats(*given)(x).clamp(-32768, 32767)

    monkeypatch.setattr(linear, "in_integers", saturating)
    assert linear.cpu_kernel.__wrapped__() is linear.in_floats
    assert "saves no time" in caplog.text


def test_a_first_use_warns_of_a_model_that_knows_nothing(tiny, on_cpu, as_json):
    asked = ["--text", "Hi", "-l", "a", "--model", tiny("llada"), "--no-cache"]
    said = [on_cpu("classify", *asked).stderr for _ in range(2)]
    assert ["cannot tell obvious topics apart" in each for each in said] == [True, False]
    report = as_json("diagnose", *asked)
    assert report["self_check"]["right"] < 4
    assert any("cannot tell" in finding["found"] for finding in report["findings"])


@pytest.mark.hub
@pytest.mark.parametrize("name", ["deberta", "minilm"])
def test_trained_models_pass_the_first_use_check(runner, name):
    downloaded(name)
    runner.host.check(spec := spec_for(name))
    assert hosts.Host().matched(spec) == 4


def test_hashing_large_weights_shows_signs_of_life(copy_of, monkeypatch, caplog):
    monkeypatch.setattr("setsc.models.hub._WORTH_A_NOTICE", 100_000)
    caplog.set_level("INFO", "setsc")
    hub.find(str(copy_of("llada")))
    assert "Hashing model-00001" in caplog.text


@pytest.mark.parametrize(
    "changes",
    [
        {"model_type": "qwen2", "auto_map": {"AutoModel": "modeling_qwen.Qwen2Model"}},
        {"auto_map": {"AutoConfig": "j/b--c.JinaBertConfig", "AutoModel": "j/b--m.JinaBertModel"}},
    ],
)
def test_an_embedder_that_needs_its_own_code_is_refused(copy_of, changes):
    folder = copy_of("embedder")
    edit_json(folder / "config.json", **changes)
    with pytest.raises(SetscError, match="needs the code that comes with it"):
        hub.find(str(folder))


def test_nomics_embedder_gets_its_prefix(copy_of):
    folder = copy_of("embedder")
    assert spec_for(folder.rename("nomic-embed-text-v1.5")).prefix == "classification: "
