"""Why an NVIDIA GPU cannot be used, with the remedy that suits the card and its driver."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from setsc.errors import first_line

# CUDA 13, which PyPI's Linux wheel needs, starts at these. PyPI's Windows wheel has no CUDA.
_OLDEST_CARD_FOR_CUDA_13 = 7.5
_OLDEST_DRIVER_FOR_CUDA_13 = 580
# Builds for CUDA 12.6 end with torch 2.14, and have no code for the cards from this one on.
_FIRST_CARD_BEYOND_CUDA_12 = 10.0
_OLDEST_DRIVER_FOR_CUDA_12 = 525
_INSTALL = "pip install --force-reinstall {} --index-url https://download.pytorch.org/whl/{}"


@dataclass(frozen=True)
class Card:
    capability: float
    driver: int


def failure_to_run(error: RuntimeError) -> str:
    """Why a GPU that torch sees failed its first product."""
    if re.search("busy or unavailable|exclusive", str(error), re.IGNORECASE):
        return (
            "Another program has the GPU to itself. Wait for it, or choose another GPU with "
            "CUDA_VISIBLE_DEVICES"
        )
    return f"This torch cannot run on the GPU ({first_line(error)}). {_remedy()}"


def failure_to_find(cuda_version: str | None) -> str | None:
    """Why torch sees no GPU. None if there is none, or the user has hidden them."""
    if not shutil.which("nvidia-smi"):
        return None
    if not cuda_version:
        return f"There is an NVIDIA driver, but this torch was built without CUDA. {_remedy()}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") is not None:
        return None
    return f"torch finds no GPU; the driver may be too old for CUDA {cuda_version}. {_remedy()}"


def _remedy() -> str:
    card = _first_card()
    for_cuda_12 = _INSTALL.format('"torch<2.15"', "cu126")
    for_cuda_13 = _INSTALL.format("torch", "cu130")
    if card is None:
        return (
            f"Make sure that nvidia-smi shows the card, update its driver, and run: {for_cuda_13}"
        )
    if card.capability < _OLDEST_CARD_FOR_CUDA_13:
        update = "" if card.driver >= _OLDEST_DRIVER_FOR_CUDA_12 else " Update its driver first."
        return f"This card needs a build for CUDA 12.{update} Run: {for_cuda_12}"
    if card.driver >= _OLDEST_DRIVER_FOR_CUDA_13:
        return f"Run: {for_cuda_13}"
    if card.driver >= _OLDEST_DRIVER_FOR_CUDA_12 and card.capability < _FIRST_CARD_BEYOND_CUDA_12:
        return f"This driver needs a build for CUDA 12. Run: {for_cuda_12}"
    return f"Update the driver to {_OLDEST_DRIVER_FOR_CUDA_13} or later, and run: {for_cuda_13}"


def _first_card() -> Card | None:
    asked = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    try:
        said = subprocess.run(asked, capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.match(r"(\d+\.\d+), (\d+)", said)
    return Card(float(found[1]), int(found[2])) if found else None
