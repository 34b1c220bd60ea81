"""From what the user asked for to scorer specs."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from setsc.errors import UsageError
from setsc.models import hub
from setsc.models.checkpoint import Checkpoint
from setsc.models.devices import Dtype, Hardware
from setsc.scoring.prompts import Prompt, load_prompt
from setsc.scoring.spec import DEFAULT_MAX_TOKENS, Long, Mode, ScorerSpec

log = logging.getLogger(__name__)

DEFAULT_EMBEDDER = "minilm"
# LLaDA's weights and a batch: 15 GB in half precision, 8 GB with 8-bit weights.
_LLADA_NEEDS = {False: 18e9, True: 11e9}


@dataclass(frozen=True)
class ModelChoice:
    """The model options as given. None means the default, or whatever a profile says."""

    models: Sequence[str] = ()
    prompts: Sequence[str] = ()
    dtype: Dtype | Literal["auto"] = "auto"
    max_tokens: int | None = None
    mode: Mode | None = None
    long: Long | None = None
    int8: bool = False
    shortlist: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        known = {
            "dtype": ("auto", *get_args(Dtype)),
            "mode": get_args(Mode),
            "long": get_args(Long),
        }
        for name, values in known.items():
            if (value := getattr(self, name)) not in (None, *values):
                raise UsageError(f"Unknown {name} {value!r}. Use one of: {', '.join(values)}.")
        for name in ("max_tokens", "shortlist"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UsageError(f"{name} must be at least 1.")


def choose_model(name: str, choice: ModelChoice, hardware: Hardware) -> str:
    if name != "auto":
        return name
    needed = _LLADA_NEEDS[choice.int8] * (2 if choice.dtype == "float32" else 1)
    if hardware.device.startswith("cuda") and hardware.memory >= needed:
        return "llada"
    log.info(
        "No GPU big enough for LLaDA, so using a small NLI model. "
        "To ask for LLaDA (16 GB): --model llada"
    )
    return "deberta"


def make_specs(choice: ModelChoice, hardware: Hardware) -> tuple[ScorerSpec, ...]:
    prompt = load_prompt(*choice.prompts[:1])
    names = [choose_model(name, choice, hardware) for name in choice.models or ["auto"]]
    specs = tuple(_spec(hub.find(name), prompt, choice, hardware) for name in names)
    if choice.mode not in (None, "per-label") and not any(spec.has_mask for spec in specs):
        raise UsageError(
            f"--mode {choice.mode} needs a model with a mask slot (LLaDA, Dream or a masked "
            f"language model), and {specs[0].model} has none. Leave out --mode."
        )
    if len({spec.key for spec in specs}) < len(specs):
        raise UsageError("The same model is given twice. Give each --model once.")
    return specs


def embedder_for(specs: Sequence[ScorerSpec], hardware: Hardware) -> ScorerSpec:
    """The source of text features and shortlists: an embedding --model, or else the default."""
    given = next((spec for spec in specs if spec.kind == "embedding"), None)
    return given or make_specs(ModelChoice([DEFAULT_EMBEDDER]), hardware)[0]


def _spec(
    checkpoint: Checkpoint, prompt: Prompt, choice: ModelChoice, hardware: Hardware
) -> ScorerSpec:
    dtype = hardware.dtype if choice.dtype == "auto" else choice.dtype
    if choice.int8 and choice.dtype == "auto" and dtype == "float16":
        dtype = "bfloat16"  # The products are summed before they are scaled, which overflows fp16.
    has_mask = checkpoint.kind in ("diffusion", "masked")
    return ScorerSpec(
        model=checkpoint.name,
        revision=checkpoint.revision,
        kind=checkpoint.kind,
        dtype=dtype,
        prompt=prompt,
        max_tokens=choice.max_tokens or DEFAULT_MAX_TOKENS,
        mode=choice.mode if choice.mode and has_mask else "per-label",
        seed=choice.seed,
        long=choice.long or "cut",
        int8=choice.int8,
        prefix=_prefix(checkpoint) if checkpoint.kind == "embedding" else "",
    )


def _prefix(checkpoint: Checkpoint) -> str:
    config = checkpoint.json("config_sentence_transformers.json")
    if default := (config.get("prompts") or {}).get(config.get("default_prompt_name")):
        return default
    # e5 was trained with this prefix, but only its model card says so.
    is_e5 = re.search(r"(\b|_)e5-(small|base|large)", checkpoint.name, re.IGNORECASE)
    return "query: " if is_e5 else ""
