"""Token states to one unit vector, as a sentence-transformers config prescribes."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from setsc.errors import SetscError
from setsc.models.checkpoint import Checkpoint

# Older configs have a switch for each mode, in the order in which the parts are joined.
_SWITCHES = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


@lru_cache(maxsize=8)
def pooling_modes(checkpoint: Checkpoint) -> tuple[str, ...]:
    modes: list[str] = []
    for module in checkpoint.json("modules.json"):
        step = module["type"].rsplit(".", 1)[-1]
        if step == "Pooling":
            config = checkpoint.json(f"{module['path']}/config.json")
            named = config.get("pooling_mode") or [m for m, k in _SWITCHES.items() if config.get(k)]
            modes = [named] if isinstance(named, str) else named
        elif step not in ("Transformer", "Normalize"):
            raise SetscError(
                f"{checkpoint.name} has a {step} module, which setsc does not implement. "
                "Use another embedding model, such as --model mpnet."
            )
    if not modes or not set(modes) <= set(_SWITCHES):
        raise SetscError(
            f"{checkpoint.name}: 1_Pooling/config.json names no known pooling mode. Restore it."
        )
    return tuple(modes)


def pool(states: Tensor, mask: Tensor, modes: tuple[str, ...]) -> Tensor:
    return F.normalize(torch.cat([_pooled(states, mask, mode) for mode in modes], dim=-1))


def _pooled(states: Tensor, mask: Tensor, mode: str) -> Tensor:
    if mode == "cls":
        return states[:, 0]
    if mode == "lasttoken":
        return states[torch.arange(len(states)), mask.sum(1) - 1]
    if mode == "max":
        return states.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    weights = mask * mask.cumsum(1) if mode == "weightedmean" else mask
    total = weights.sum(1, keepdim=True)
    summed = (states * weights[..., None]).sum(1)
    return summed / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)
