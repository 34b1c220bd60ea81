"""From the settings to scorer specs that suit this machine."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from setsc.errors import UsageError
from setsc.models import hub
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Hardware
from setsc.scoring.kinds import KINDS
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import DEFAULT_MAX_TOKENS, ScorerSpec
from setsc.settings import Settings

log = logging.getLogger(__name__)

DEFAULT_EMBEDDER = "minilm"
# LLaDA's weights and a batch: 15 GB in half precision, 8 GB with 8-bit weights.
_LLADA_NEEDS = {False: 18e9, True: 11e9}


def choose_model(name: str, settings: Settings, hardware: Hardware) -> str:
    if name != "auto":
        return name
    needed = _LLADA_NEEDS[bool(settings.int8)] * (2 if settings.dtype == "float32" else 1)
    if hardware.device.startswith("cuda") and hardware.memory >= needed:
        return "llada"
    if not hardware.gpu_fault:
        log.info(
            "No GPU big enough for LLaDA, so using a small NLI model. "
            "To ask for LLaDA (16 GB): --model llada"
        )
    return "deberta"


def make_specs(settings: Settings, hardware: Hardware) -> tuple[ScorerSpec, ...]:
    names = [choose_model(name, settings, hardware) for name in settings.model or ["auto"]]
    specs = tuple(dict.fromkeys(_spec(hub.find(name), settings, hardware) for name in names))
    if settings.mode not in (None, "per-label") and not any(spec.joint for spec in specs):
        raise UsageError(
            f"--mode {settings.mode} needs a model with a mask slot (LLaDA, Dream or a masked "
            f"language model), and {specs[0].model} has none. Leave out --mode."
        )
    if len({spec.key for spec in specs}) < len(specs):
        raise UsageError("Two of the models have the same weights. Give each --model once.")
    return specs


def embedder_for(
    specs: Sequence[ScorerSpec], settings: Settings, hardware: Hardware, name: str | None = None
) -> ScorerSpec:
    """The source of text features and shortlists: an embedding --model, or else the default."""
    given = next((spec for spec in specs if spec.kind.embeds), None)
    if any(spec.model == hub.full_name("mdeberta") for spec in specs):
        name = "multilingual-minilm"
    alone = Settings([name or DEFAULT_EMBEDDER], dtype=settings.dtype)
    return given or make_specs(alone, hardware)[0]


def is_default_embedder(spec: ScorerSpec) -> bool:
    return spec.model == hub.full_name(DEFAULT_EMBEDDER)


def in_eight_bits(spec: ScorerSpec, hardware: Hardware) -> ScorerSpec:
    return replace(spec, int8=True, int8_arithmetic=hardware.is_cpu and spec.kind.is_encoder)


def read_once(spec: ScorerSpec, checkpoint: Checkpoint) -> ScorerSpec:
    if not spec.kind.can_read_once(checkpoint):
        raise UsageError(
            f"{spec.model} cannot read a document once. Leave out --read-once, or use a diffusion "
            "model or --model deberta."
        )
    return replace(spec, read_once=not spec.kind.shares_document)


def _spec(checkpoint: Checkpoint, settings: Settings, hardware: Hardware) -> ScorerSpec:
    kind = KINDS[checkpoint.kind]
    dtype = settings.dtype
    if dtype == "auto":
        # 8-bit weights are quicker in bfloat16, whose sums need not be scaled first.
        dtype = "bfloat16" if settings.int8 and hardware.native_bfloat16 else hardware.dtype
    spec = ScorerSpec(
        model=checkpoint.name,
        revision=checkpoint.revision,
        kind=kind,
        dtype=dtype,
        prompt=load_prompt(
            settings.prompt[0] if settings.prompt else kind.usual_prompt(checkpoint)
        ),
        max_tokens=int(settings.max_tokens or DEFAULT_MAX_TOKENS),
        mode=settings.mode if settings.mode and kind.has_mask else "per-label",
        seed=int(settings.seed),
        long=settings.long or "cut",
        prefix=kind.prefix(checkpoint),
    )
    spec = in_eight_bits(spec, hardware) if settings.int8 else spec
    return read_once(spec, checkpoint) if settings.read_once else spec
