"""Against the numbers that each family's makers' own code gave on small checkpoints."""

import json
import shutil

import pytest
import torch

from setsc.messages import SetscError
from setsc.models import hub
from setsc.models.checkpoint import shape_of
from setsc.models.packing import Sequences
from setsc.models.tokenizer import load_tokenizer
from tests.support import json_lines, load, shared, spec_for

TOLERANCE = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.25}


@pytest.fixture(params=["llada-tiny", "dream-tiny", "illada-tiny", "qwen3-diffusion-tiny"])
def folder(request):
    return shared("checkpoints", request.param)


@pytest.fixture
def golden(folder):
    return json.loads((folder / "golden.json").read_text("utf-8"))


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_engine_matches_every_case_in_one_batch(folder, golden, dtype):
    engine = load(folder, dtype)
    ids, slots = (
        [case[key] for case in golden["cases"]] for key in ("input_ids", "mask_positions")
    )
    with torch.inference_mode():
        found = engine.read(Sequences.of(ids, slots), None).logits.log_softmax(-1)
    found = found[..., [golden["yes_token_id"], golden["no_token_id"]]].tolist()
    for case, slots in zip(golden["cases"], found, strict=True):
        for mask, (yes, no) in zip(case["masks"], slots, strict=False):
            assert yes - no == pytest.approx(mask["log_odds"], abs=TOLERANCE[dtype])
            assert yes == pytest.approx(mask["logprob_yes"], abs=TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_command_matches_every_pair(setsc, folder, golden, dtype):
    for pair in golden["pairs"]:
        asked = ["--text", pair["document"], "-l", pair["label"], "--scores"]
        result = setsc("classify", *asked, "--model", folder, "--dtype", dtype)
        (score,) = json_lines(result.stdout)[0]["scores"].values()
        assert score == pytest.approx(pair["log_odds"], abs=TOLERANCE[dtype])


def test_token_ids_are_equal(folder, golden):
    checkpoint = hub.find(str(folder))
    tokenizer = load_tokenizer(checkpoint)
    framer = spec_for(folder).backend().framer
    assert tokenizer.mask == golden["mask_token_id"]
    assert framer.answers == [golden["yes_token_id"], golden["no_token_id"]]
    for case in golden["tokenizer_cases"] + golden["cases"]:
        assert tokenizer.encode_template(case["text"]) == case["input_ids"]
    for pair in golden["pairs"]:
        (document,) = framer.documents([pair["document"]])
        assert framer.for_label(pair["label"]).fill(document)[0] == pair["input_ids"]


def test_the_chat_template_renders_as_the_makers_does(folder, golden):
    chats = [case for case in golden["cases"] if len(case.get("messages", ())) == 1]
    assert chats
    for case in chats:
        opening, _ = load_tokenizer(hub.find(str(folder))).chat(case["messages"][0]["content"])
        assert opening + case["suffix"] == case["text"]


def test_no_control_token_can_be_typed(folder):
    tokenizer = load_tokenizer(hub.find(str(folder)))
    typed = tokenizer.encode(" ".join(tokenizer.controls) + "".join(tokenizer.controls))
    assert not set(typed) & {tokenizer.mask, *tokenizer.controls.values()}


def test_the_real_configs_are_accepted():
    files = sorted(shared("checkpoints", "full-size").rglob("*.json"))
    shapes = [shape_of(json.loads(file.read_text()), file.name) for file in files]
    assert {(s.layers, s.width, s.kv_heads) for s in shapes} == {(32, 4096, 32), (28, 3584, 4)}


def test_the_newer_real_configs_give_their_makers_sizes():
    files = sorted(shared("checkpoints", "full-size-newer").rglob("*.json"))
    shapes = [shape_of(json.loads(file.read_text()), file.name) for file in files]
    assert [(s.head_size, s.context, s.tied_head) for s in shapes] == [
        (128, 8192, True),
        (128, 1024, True),
    ]


def test_the_block_causal_sibling_is_refused_by_its_name(tmp_path):
    folder = shutil.copytree(
        shared("checkpoints", "qwen3-diffusion-tiny"), tmp_path / "x-BD3LM-v0.1"
    )
    with pytest.raises(SetscError, match="block-causal"):
        hub.find(str(folder))
