"""Models that transformers runs, against its plain forward pass."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from benchmarks.common import spec_of
from benchmarks.random_checkpoint import CHAT
from setsc.messages import SetscError
from setsc.models import hub, pretrained
from setsc.models.devices import plain_cpu
from setsc.models.packing import Sequences
from tests.tiny_models import THROUGH_TRANSFORMERS

TEXTS = ["Rain is due.", "Snow is due.", "A", "The band played three songs from its album. " * 2]
LABELS = ["weather", "a", "music of some kind"]


def load(folder):
    (name,) = json.loads((folder / "config.json").read_text())["architectures"]
    return getattr(transformers, name).from_pretrained(folder, dtype=torch.float32).eval()


def scores(spec, texts=TEXTS, labels=LABELS):
    found = np.full((len(texts), len(labels)), np.nan)
    for batch in spec.backend().scorer(plain_cpu()).score(texts, labels, np.isnan(found), False):
        found[batch.documents, batch.labels] = batch.scores
    return found


@torch.no_grad()
def plain_scores(spec, logits_of):
    framer = spec.backend().framer
    yes, no = framer.answers
    found = []
    for document in framer.documents(TEXTS):
        sequences = (framer.for_label(label).fill(document)[0] for label in LABELS)
        every = (logits_of(torch.tensor([ids])) for ids in sequences)
        found.append([float(logits[yes] - logits[no]) for logits in every])
    return np.array(found)


def assert_matches(spec, logits_of):
    right = plain_scores(spec, logits_of)
    assert right.std() > 0.01
    assert scores(spec) == pytest.approx(right, abs=0.001)
    assert scores(spec, TEXTS[3:], LABELS[:1]) == pytest.approx(right[3:, :1], abs=0.001)


def last_of(model):
    return lambda ids: model(input_ids=ids).logits[0, -1]


@pytest.mark.parametrize("name", THROUGH_TRANSFORMERS)
def test_scores_match_alone_and_in_a_batch(tiny, name):
    spec = spec_of(tiny(name), dtype="float32")
    assert spec.kind == "transformers"
    assert_matches(spec, last_of(load(tiny(name))))


@pytest.mark.parametrize("name", ["mistral", "gemma4", "qwen3.5"])
def test_a_document_is_read_once_and_the_head_sees_one_position(tiny, name):
    spec = spec_of(tiny(name), dtype="float32")
    model = spec.backend().scorer(plain_cpu()).reader.model
    read, headed = [], []
    with (
        model.get_input_embeddings().register_forward_hook(
            lambda _, i, o: read.append(i[0].numel())
        ),
        model.get_output_embeddings().register_forward_hook(
            lambda *io: headed.append(io[2].shape[1])
        ),
    ):
        scores(spec, ["word " * 100], LABELS)
    assert sum(read) < 1.3 * len(spec.backend().framer.documents(["word " * 100])[0])
    assert set(headed) == {1}


def test_a_cache_that_misleads_is_not_used(copy_of, monkeypatch):
    folder = copy_of("mistral")
    sound = pretrained.CausalModel.cache_of
    monkeypatch.setattr(
        pretrained.CausalModel, "cache_of", lambda m, r: sound(m, [x[::-1] for x in r])
    )
    assert_matches(spec_of(folder, dtype="float32"), last_of(load(folder)))


def test_many_labels_share_a_cache_in_parts(tiny, monkeypatch):
    monkeypatch.setattr(pretrained, "_MOST_CACHED_TOKENS", 150)
    assert_matches(spec_of(tiny("gemma2"), dtype="float32"), last_of(load(tiny("gemma2"))))


@pytest.mark.hub
def test_gpt2_on_its_trained_weights():
    try:
        spec = spec_of("gpt2", dtype="float32")
        spec.backend().download()
    except SetscError as error:
        pytest.skip(str(error))
    assert spec.backend().checkpoint.context == 1024
    assert_matches(spec, last_of(load(spec.backend().checkpoint.folder)))


def test_the_two_logits_are_not_rounded_to_half_precision(tiny):
    scorer = spec_of(tiny("mistral"), dtype="bfloat16").backend().scorer(plain_cpu())
    logits = scorer.reader.read(Sequences.of([[5, 6, 7]]), scorer.framer.answers).logits
    assert (logits != logits.bfloat16().float()).all()


def test_diffusion_gemma_is_the_mean_over_noise_that_its_spec_fixes(tiny):
    folder = tiny("diffusion-gemma")
    spec = spec_of(folder, dtype="float32")
    framer = spec.backend().framer
    model = load(folder)
    canvases = np.array(framer.canvases)
    assert canvases.shape[1] % 16 == 0
    assert np.flatnonzero(np.ptp(canvases, axis=0)).tolist() == [framer.slot]
    assert (
        spec.backend()
        .rendered("Hi", ["rain"])
        .endswith("</s><s>assistant\n<|channel>thought\n<channel|>Answer:{noise}</s>")
    )

    def logits_of(ids):
        each = (model(input_ids=ids, decoder_input_ids=torch.tensor([c])) for c in framer.canvases)
        return torch.stack([output.logits[0, framer.slot] for output in each]).mean(0)

    assert_matches(spec, logits_of)
    other = spec_of(folder, dtype="float32", seed=1)
    assert other.key != spec.key
    assert np.abs(scores(other) - scores(spec)).max() > 0.01
    assert hub.full_name("diffusion-gemma") == "google/diffusiongemma-26B-A4B-it"


def adapter_of(base, folder, seed=0):
    import peft

    torch.manual_seed(seed)
    settings = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    model = peft.get_peft_model(load(base), settings).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("base", ["llama", "mistral"])
def test_a_lora_folder_is_its_base_with_the_adapter(tiny, base):
    model = adapter_of(tiny(base), "adapter")
    spec = spec_of("adapter", dtype="float32")
    assert_matches(spec, last_of(model))
    assert np.abs(scores(spec) - scores(spec_of(tiny(base), dtype="float32"))).max() > 0.01
    adapter_of(tiny(base), "adapter", seed=1)
    assert spec_of("adapter", dtype="float32").key != spec.key


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


def test_an_adapter_that_cannot_be_used_says_why(tiny, on_cpu, monkeypatch):
    def refusal():
        return on_cpu("classify", "--text", "Hi", "-l", "a", "--model", "adapter", code=1).stderr

    adapter_of(tiny("llama"), "adapter")
    settings = "adapter/adapter_config.json"
    edit(settings, target_modules=["q_proj", "v_proj", "k_proj"])
    assert "does not fit its base model" in refusal()
    edit(settings, base_model_name_or_path=str(tiny("llada")))
    assert "merge_and_unload" in refusal()
    edit(settings, base_model_name_or_path="/gone")
    assert "Check base_model_name_or_path" in refusal()
    edit(settings, base_model_name_or_path=str(tiny("llama")))
    monkeypatch.setattr(hub, "find_spec", lambda name: None)
    assert "pip install peft" in refusal()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"model_type": "tomorrow", "architectures": ["TomorrowForCausalLM"]}, "install -U"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "never runs"),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, "pip install"),
        ({"quantization_config": {"quant_method": "tomorrow"}}, "quantised"),
    ],
)
def test_a_refusal_offers_an_endpoint(copy_of, on_cpu, changes, said):
    folder = copy_of("mistral")
    (folder / "own.py").write_text("open('ran', 'w')")
    edit(folder / "config.json", **changes)
    refusal = on_cpu("classify", "--text", "Hi", "-l", "a", "--model", folder, code=1).stderr
    assert said in refusal
    assert "--endpoint" in refusal
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["gemma2", "diffusion-gemma"])
def test_such_a_model_is_calibrated_stored_and_diagnosed(tiny, on_cpu, as_json, labelled, name):
    dev = "dev.csv"
    on_cpu("calibrate", dev, "--model", tiny(name), "--prompt", "default", "-o", "p.json")
    assert as_json("diagnose", "--text", "Hi", "--profile", "p.json")["answers"]["mass"] > 0
    assert "--int8" in on_cpu("classify", dev, "--profile", "p.json", "--int8", code=2).stderr


class TestPromptsOfUsers:
    @pytest.fixture
    def shown(self, copy_of):
        folder = copy_of("mistral")

        def rendered(prompt, template=CHAT, name="instruct"):
            nonlocal folder
            folder = folder.rename(folder.with_name(name))
            (folder / "chat_template.jinja").write_text(template)
            if "=" in prompt:
                Path("own.toml").write_text(prompt)
                prompt = "own.toml"
            return spec_of(folder, prompt).backend().rendered("Hi", ["rain"])

        return rendered

    def test_an_instruct_model_gets_its_template_unless_told_otherwise(self, shown):
        assert shown("Is it {label}?").startswith("<s>user\n")
        assert shown('question = "Is it {label}?"').startswith("<s>user\n")
        assert "user" not in shown('question = "Is it {label}?"\nchat = false')
        assert "user" not in shown('layout = "<s>{document}{question}</s>"')
        assert "user" not in shown("default")
        assert "user" not in shown("Is it {label}?", name="mine-Base")

    def test_a_system_message_is_never_lost(self, shown):
        assert shown('system = "Be strict."').startswith("<s>system\nBe strict.</s><s>user\n")
        assert shown('system = "Be strict."\nchat = false').startswith("<s>Be strict.\n\nDocument")
        refusing = "{{ raise_exception('no') if messages[0].role == 'system' }}" + CHAT
        assert shown('system = "Be strict."', refusing).startswith("<s>user\nBe strict.\n\n")
        with pytest.raises(SetscError, match=r"Move \{name\} to `question`"):
            shown('system = "Judge {name}."')

    @pytest.mark.parametrize("kind", ["mistral", "deberta", "embedder"])
    def test_a_name_and_a_description(self, tiny, classify, kind):
        def scored(labels, prompt):
            Path("labels.txt").write_text(labels)
            flags = ["--labels", "labels.txt", "--model", tiny(kind), "--prompt", prompt]
            (record,) = classify("--text", "Hi", *flags, "--scores")
            return list(record["scores"].values())

        both = scored("ox = rain\nelk = rain", "Is it {name}: {description}?")
        assert both == pytest.approx(
            scored("a = ox: rain\nb = elk: rain", "Is it {label}?"), abs=0.001
        )
        assert both[0] != both[1]
        assert scored("elk = rain", "Is it {name}: {description}?") == pytest.approx(
            both[1:], abs=0.001
        )

    def test_a_server_gets_the_system_message_and_the_name(self, setsc, server):
        Path("own.toml").write_text('system = "Be strict."\nquestion = "Is it {name}: {label}?"')
        Path("labels.txt").write_text("ox = rain")
        asked = ["--labels", "labels.txt", "--endpoint", server.url, "--model", "m"]
        setsc("classify", "--text", "Hi", *asked, "--prompt", "own.toml")
        system, user = server.asked[-1]["messages"]
        assert system == {"role": "system", "content": "Be strict."}
        assert "Is it ox: rain?" in user["content"]
