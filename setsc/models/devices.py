"""The device to run on, and the precision that suits it."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import psutil

from setsc.messages import SetscError, first_line, is_out_of_memory, size_text

Dtype = Literal["float32", "float16", "bfloat16", "float8"]

_FIRST_CARD_WITH_FLOAT8 = (8, 9)
_SMALL_MODEL = 1e9  # bytes
# CUDA 13, which PyPI's Linux wheel needs, starts at these. PyPI's Windows wheel has no CUDA.
_OLDEST_CARD_FOR_CUDA_13 = 7.5
_OLDEST_DRIVER_FOR_CUDA_13 = 580
# Builds for CUDA 12.6 end with torch 2.14, and have no code for the cards from this one on.
_FIRST_CARD_BEYOND_CUDA_12 = 10.0
_OLDEST_DRIVER_FOR_CUDA_12 = 525
_INSTALL = "pip install --force-reinstall {} --index-url https://download.pytorch.org/whl/{}"


@dataclass(frozen=True)
class Precision:
    dtype: Dtype
    int8: bool = False
    int8_arithmetic: bool = False  # the activations are 8-bit too
    int8_throughout: bool = False  # and so are those of each MLP's down projection

    @property
    def activations(self) -> Dtype:
        """The type between products. Every card with float8 has bfloat16, which cannot overflow."""
        return "bfloat16" if self.dtype == "float8" else self.dtype

    @property
    def has_eight_bits(self) -> bool:
        return self.int8 or self.dtype == "float8"

    @property
    def fixes_kernels(self) -> bool:
        """Whether stored profiles need the steps in floats to go through torch's plain kernels.

        Another kernel rounds otherwise, and 8-bit activations enlarge that into other scores.
        """
        return self.int8_arithmetic and not self.int8_throughout

    def __str__(self) -> str:
        if not self.int8:
            return self.dtype
        if not self.int8_arithmetic:
            return f"{self.dtype} with 8-bit weights"
        return f"{self.dtype} with 8-bit arithmetic{' throughout' if self.int8_throughout else ''}"


@dataclass(frozen=True)
class Hardware:
    device: str
    memory: int  # in all, not what is free: a busy GPU must not change the choice of model
    native_bfloat16: bool
    gpu_fault: str | None = None  # why the machine's NVIDIA GPU is not the device
    native_float8: bool = False

    @property
    def is_cpu(self) -> bool:
        return self.device == "cpu"

    @property
    def dtype(self) -> Dtype:
        if self.is_cpu:
            return "bfloat16" if self.native_bfloat16 else "float32"
        return "float16"

    def batch_tokens(self, weights: int) -> int:
        """Enough to keep the matrix units busy with a model of this many bytes."""
        if self.is_cpu:
            return 2048
        return 32768 if weights < _SMALL_MODEL and not is_apple_gpu(self.device) else 8192

    def check_dtype(self, dtype: Dtype) -> None:
        """A CPU emulates float8, so that its accuracy can be measured anywhere."""
        if dtype == "float8" and not (self.native_float8 or self.is_cpu):
            raise SetscError(
                "float8 needs an NVIDIA card of compute capability 8.9 or later, such as an L4, an "
                f"RTX 4090 or an H100, and the {self.device} device is not one. Use --dtype "
                "float16, or add --device cpu to emulate float8 slowly."
            )

    def check_fit(self, name: str, needed: int, dtype: str) -> None:
        if needed > self.memory:
            halve = "--dtype bfloat16, " if dtype == "float32" else ""
            raise SetscError(
                f"{name} needs {size_text(needed)} in {dtype}, but the {self.device} device has "
                f"{size_text(self.memory)}. Try {halve}--int8, or a smaller model such as "
                "--model deberta."
            )


def plain_cpu() -> Hardware:
    return Hardware("cpu", psutil.virtual_memory().total, native_bfloat16=False)


def detect(device: str = "auto") -> Hardware:
    import torch

    fault = None
    if device == "auto" or device.startswith("cuda"):
        cuda = "cuda" if device == "auto" else device
        present = int(cuda.partition(":")[2] or 0) < torch.cuda.device_count()
        fault = _cuda_fault(cuda, present)
        if present and not fault:
            card = torch.cuda.get_device_properties(cuda)
            has_float8 = (card.major, card.minor) >= _FIRST_CARD_WITH_FLOAT8
            return Hardware(cuda, card.total_memory, card.major >= 8, native_float8=has_float8)
    if device in ("auto", "mps") and torch.backends.mps.is_available():
        return Hardware("mps", torch.mps.recommended_max_memory(), native_bfloat16=False)
    if device in ("auto", "cpu"):
        return Hardware("cpu", psutil.virtual_memory().total, _cpu_has_bfloat16(), fault)
    if fault:  # It may end in a command to paste, so nothing follows it.
        raise SetscError(f"The GPU cannot be used, though --device cpu can. {fault}")
    raise SetscError(f"This machine's torch has no {device} device. Use --device cpu.")


def _cuda_fault(device: str, present: bool) -> str | None:
    """One small product shows a card that this torch has no code for, before any download."""
    import torch

    if not present:
        has_others = torch.cuda.device_count() > 0
        return None if has_others else failure_to_find(torch.version.cuda)
    try:
        ones = torch.ones(8, 8, dtype=torch.float16, device=device)
        float((ones @ ones).sum())
    except RuntimeError as error:
        if is_out_of_memory(error):
            return "The GPU's memory is full. Close the programs that use it"
        return failure_to_run(error)
    return None


def shape_step(device_type: str) -> int:
    """Lengths are rounded up to a multiple of this. MPS compiles and keeps a graph a shape."""
    return 64 if is_apple_gpu(device_type) else 1


def is_apple_gpu(device_type: str) -> bool:
    return device_type == "mps"


def _cpu_has_bfloat16() -> bool:
    import torch

    if hasattr(torch.cpu, "get_capabilities"):
        capabilities = torch.cpu.get_capabilities()
        named = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        # Without oneDNN's kernels (as on Apple's CPUs) the instructions go unused.
        return named and torch.backends.mkldnn.is_available()
    return bool(torch.cpu._is_avx512_bf16_supported())


def keep_freed_memory() -> None:
    """glibc hands freed tensors back to the kernel, and faulting them in again slows every pass."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1  # The names and numbers in malloc.h.
        mmap_max = -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_max, 0)


def share_one_heap() -> None:
    """glibc gives each new thread a heap of its own, on which `keep_freed_memory` has less hold."""
    if platform.libc_ver()[0] == "glibc":
        arena_max = -8
        ctypes.CDLL(None).mallopt(arena_max, 1)


def failure_to_run(error: RuntimeError) -> str:
    """Why a GPU that torch sees failed its first product."""
    if re.search("busy or unavailable|exclusive", str(error), re.IGNORECASE):
        remedy = "Wait for it, or choose another GPU with CUDA_VISIBLE_DEVICES"
        return f"Another program has the GPU to itself. {remedy}"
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
    for_cuda_12 = _INSTALL.format('"torch<2.15"', "cu126")
    for_cuda_13 = _INSTALL.format("torch", "cu130")
    asked = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    said = ""
    with suppress(OSError, subprocess.TimeoutExpired):
        said = subprocess.run(asked, capture_output=True, text=True, timeout=10).stdout
    if not (card := re.match(r"(\d+\.\d+), (\d+)", said)):
        return f"Check that nvidia-smi shows the card, update its driver, and run: {for_cuda_13}"
    capability, driver = map(float, card.groups())
    if capability < _OLDEST_CARD_FOR_CUDA_13:
        update = "" if driver >= _OLDEST_DRIVER_FOR_CUDA_12 else " Update its driver first."
        return f"This card needs a build for CUDA 12.{update} Run: {for_cuda_12}"
    if driver >= _OLDEST_DRIVER_FOR_CUDA_13:
        return f"Run: {for_cuda_13}"
    if driver >= _OLDEST_DRIVER_FOR_CUDA_12 and capability < _FIRST_CARD_BEYOND_CUDA_12:
        return f"This driver needs a build for CUDA 12. Run: {for_cuda_12}"
    return f"Update the driver to {_OLDEST_DRIVER_FOR_CUDA_13} or later, and run: {for_cuda_13}"
