"""From the settings to scorer specs that suit this machine and these texts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from setsc.fit.hints import are_foreign, are_foreign_labels
from setsc.messages import UsageError, log
from setsc.models import hub
from setsc.models.checkpoint import Checkpoint, is_reranker
from setsc.models.devices import Dtype, Hardware
from setsc.models.tokenizer import load_tokenizer
from setsc.profile import Recipe
from setsc.scoring.connection import is_system_one
from setsc.scoring.endpoint import Endpoint
from setsc.scoring.kinds import LOCAL_KINDS, Causal, MaskSlotModel
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import DEFAULT_MAX_TOKENS, EmbedderSpec, ScorerSpec, Spec
from setsc.settings import Settings

DEFAULT_MODEL = "deberta"  # without a GPU that holds LLaDA
MULTILINGUAL_MODEL = "mdeberta"
DEFAULT_EMBEDDER = "minilm"
_MULTILINGUAL_EMBEDDER = "multilingual-minilm"
LARGER_EMBEDDER = "e5-base"
_MULTILINGUAL = re.compile("multilingual|xlm|mdeberta|xnli", re.IGNORECASE)
# LLaDA's weights and a batch: 15 GB in half precision, 8 GB with 8-bit weights.
_LLADA_NEEDS = 18e9
_LLADA_NEEDS_IN_8_BITS = 11e9


def choose_model(name: str, settings: Settings, hardware: Hardware) -> str:
    if name != "auto":
        return name
    has_eight_bits = settings.int8 or settings.dtype == "float8"
    needed = _LLADA_NEEDS_IN_8_BITS if has_eight_bits else _LLADA_NEEDS
    if settings.dtype == "float32":
        needed *= 2
    if hardware.device.startswith("cuda") and hardware.memory >= needed:
        return "llada"
    if not hardware.gpu_fault:
        notice = "No GPU big enough for LLaDA, so using a small NLI model."
        log.debug(f"{notice} To ask for LLaDA (16 GB): --model llada")
    return DEFAULT_MODEL


def make_specs(
    settings: Settings, hardware: Hardware, texts: Sequence[str] = (), phrases: Sequence[str] = ()
) -> tuple[ScorerSpec, ...]:
    """The `texts` and the labels' `phrases` show which languages the default model needs."""
    check_precision(settings, hardware)
    names = list(settings.model or ["auto"])
    remote = [_endpoint(names.pop(0), settings)] if settings.endpoint else []

    def checkpoint_of(name: str) -> Checkpoint:
        chosen = choose_model(name, settings, hardware)
        if chosen == DEFAULT_MODEL != name and (
            are_foreign(texts) or are_foreign_labels(phrases, load_tokenizer(hub.find(chosen)))
        ):
            log.info("The texts or labels are not all in English, so a multilingual model is used.")
            chosen = MULTILINGUAL_MODEL
        return hub.find(chosen)

    local = [_spec(checkpoint_of(name), settings, hardware) for name in names]
    specs = tuple(dict.fromkeys([*remote, *local]))
    if settings.mode not in (None, "per-label") and not any(spec.joint for spec in specs):
        raise UsageError(
            f"--mode {settings.mode} needs a model with a mask slot (LLaDA, Dream or a masked "
            f"language model), and {specs[0].model} has none. Leave out --mode."
        )
    refuse_idle_float8(specs, settings)
    if len({spec.key for spec in specs}) < len(specs):
        raise UsageError("Two of the models have the same weights. Give each --model once.")
    return specs


def check_precision(settings: Settings, hardware: Hardware) -> None:
    if settings.dtype == "float8" and settings.int8:
        raise UsageError("--dtype float8 already holds the weights in 8 bits. Leave out --int8.")
    if settings.dtype != "auto":
        hardware.check_dtype(settings.dtype)


def refuse_idle_float8(specs: Sequence[ScorerSpec], settings: Settings) -> None:
    if settings.dtype == "float8" and not any(spec.bears_float8 for spec in specs):
        raise UsageError(
            "--dtype float8 is for a diffusion or causal language model that setsc runs by itself, "
            f"and {specs[0].model} is not one. Leave out --dtype, or use --model llada."
        )


@dataclass(frozen=True)
class Helpers:
    """The models that a job needs beside the user's. They take its precision and `--long`."""

    settings: Settings
    hardware: Hardware

    def embedder_for(self, recipe: Recipe, texts: Sequence[str] = ()) -> EmbedderSpec:
        """The source of text features and shortlists: an embedding --model, or else the default."""
        own = (spec for spec in recipe.scorers if isinstance(spec, EmbedderSpec))
        return recipe.embedder or next(own, None) or self.small_embedder(recipe.scorers, texts)

    def small_embedder(
        self, specs: Sequence[ScorerSpec], texts: Sequence[str] = ()
    ) -> EmbedderSpec:
        """MiniLM, in as many languages as these models or texts have."""
        multilingual = {
            hub.full_name(name) for name in (MULTILINGUAL_MODEL, _MULTILINGUAL_EMBEDDER)
        }
        is_multilingual = any(spec.model in multilingual for spec in specs) or are_foreign(texts)
        return self.embedder_named(_MULTILINGUAL_EMBEDDER if is_multilingual else DEFAULT_EMBEDDER)

    def embedder_for_table(self, teacher: Sequence[ScorerSpec]) -> EmbedderSpec:
        """For a static student, which must have its teacher's languages."""
        others = [spec for spec in teacher if not hub.is_english_only(spec.model)]
        if own := [spec for spec in others if isinstance(spec, EmbedderSpec) or spec.is_lookup]:
            return self.embedder_named(own[0].model)
        is_multilingual = any(_MULTILINGUAL.search(spec.model) for spec in others)
        return self.embedder_named(_MULTILINGUAL_EMBEDDER if is_multilingual else DEFAULT_EMBEDDER)

    def entailment_model_for(self, specs: Sequence[ScorerSpec]) -> ScorerSpec:
        """The small NLI model, in as many languages as these models have."""
        is_multilingual = any(_MULTILINGUAL.search(spec.model) for spec in specs)
        return self._named(MULTILINGUAL_MODEL if is_multilingual else DEFAULT_MODEL)

    def embedder_named(self, name: str) -> EmbedderSpec:
        spec = self._named(name)
        if not isinstance(spec, EmbedderSpec):
            wanted = "This takes an embedding model, such as minilm"
            raise UsageError(f"{wanted}, and {spec.model} is not one.")
        return spec

    def _named(self, name: str) -> ScorerSpec:
        asked = Settings(dtype=self.settings.dtype, long=self.settings.long)
        return _spec(hub.find(name), asked, self.hardware)


def is_default_embedder(spec: ScorerSpec) -> bool:
    return spec.model == hub.full_name(DEFAULT_EMBEDDER)


def in_eight_bits(spec: Spec, hardware: Hardware) -> Spec:
    if not spec.bears_int8:
        fault = f"--int8 is not for {spec.model}, which transformers runs."
        raise UsageError(f"{fault} Leave it out, or give --model a quantised checkpoint.")
    arithmetic = hardware.is_cpu and spec.bears_int8_arithmetic
    throughout = arithmetic and isinstance(spec, EmbedderSpec)
    return replace(spec, int8=True, int8_arithmetic=arithmetic, int8_throughout=throughout)


def in_float8(spec: Spec) -> Spec:
    return replace(spec, dtype="float8") if spec.bears_float8 else spec


def without_eight_bits(spec: Spec, hardware: Hardware) -> Spec:
    dtype = hardware.dtype if spec.dtype == "float8" else spec.dtype
    return replace(spec, dtype=dtype, int8=False, int8_arithmetic=False, int8_throughout=False)


def read_once(spec: Spec) -> Spec:
    if not spec.can_read_once():
        raise UsageError(
            f"{spec.model} cannot read a document once. Leave out --read-once, or use a diffusion "
            "model or --model deberta."
        )
    return replace(spec, read_once=not spec.always_shares_document)


def _endpoint(name: str, settings: Settings) -> ScorerSpec:
    """Its revision is found when the server is first asked."""
    if name == "auto" and not is_system_one(settings.endpoint or ""):
        raise UsageError("--endpoint needs --model, with the name by which the server knows it.")
    return Endpoint(
        model="default" if name == "auto" else name,
        revision="",
        dtype="float32",
        prompt=load_prompt(),
        max_tokens=int(settings.max_tokens or DEFAULT_MAX_TOKENS),
        long=settings.long or "whole",
        url=settings.endpoint,
    ).asked_with(load_prompt(*settings.prompt[:1]))


def _spec(checkpoint: Checkpoint, settings: Settings, hardware: Hardware) -> ScorerSpec:
    kind = LOCAL_KINDS[checkpoint.kind]
    reranks = issubclass(kind, Causal) and is_reranker(checkpoint.name)
    prompt = (settings.prompt or ["qwen3-reranker" if reranks else "default"])[0]
    spec = kind(
        model=checkpoint.name,
        revision=checkpoint.revision,
        dtype=_dtype(kind, settings, hardware),
        prompt=load_prompt(),
        max_tokens=int(settings.max_tokens or DEFAULT_MAX_TOKENS),
        seed=int(settings.seed),
        long=settings.long or "whole",
        prefix=checkpoint.prefix if issubclass(kind, EmbedderSpec) else "",
    ).asked_with(load_prompt(prompt))
    if settings.mode and isinstance(spec, MaskSlotModel):
        spec = replace(spec, mode=settings.mode)
    if settings.int8:
        spec = in_eight_bits(spec, hardware)
    return read_once(spec) if settings.read_once else spec


def _dtype(kind: type[ScorerSpec], settings: Settings, hardware: Hardware) -> Dtype:
    if settings.dtype != "auto" and (settings.dtype != "float8" or kind.bears_float8):
        return settings.dtype
    if settings.int8 and hardware.is_cpu and issubclass(kind, EmbedderSpec):
        return "float32"  # No product is left in floats, and the steps between are quickest so.
    if settings.int8 and hardware.native_bfloat16:
        return "bfloat16"  # Its sums of 8-bit weights need not be scaled first.
    return "bfloat16" if kind.overflows_float16 and hardware.native_bfloat16 else hardware.dtype
