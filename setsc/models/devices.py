"""The device to run on, and the precision that suits it."""

import ctypes
import platform
import re
from dataclasses import dataclass
from typing import Literal

import psutil

from setsc.errors import SetscError, UsageError
from setsc.storage import size_text

Dtype = Literal["float32", "float16", "bfloat16"]


@dataclass(frozen=True)
class Hardware:
    device: str
    memory: int  # in all, not what is free: a busy GPU must not change the choice of model
    native_bfloat16: bool

    @property
    def is_cpu(self) -> bool:
        return self.device == "cpu"

    @property
    def dtype(self) -> Dtype:
        if self.is_cpu:
            return "bfloat16" if self.native_bfloat16 else "float32"
        return "float16"

    @property
    def batch_tokens(self) -> int:
        """Enough to keep the matrix units busy; more would only cost memory."""
        return 2048 if self.is_cpu else 8192

    def check_fit(self, name: str, needed: int, dtype: str) -> None:
        if needed > self.memory:
            halve = "--dtype bfloat16, " if dtype == "float32" else ""
            raise SetscError(
                f"{name} needs {size_text(needed)} in {dtype}, but the {self.device} device has "
                f"{size_text(self.memory)}. Try {halve}--int8, or a smaller model such as "
                "--model deberta."
            )


def detect(device: str = "auto") -> Hardware:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise UsageError(f"Unknown device {device!r}. Use auto, cpu, mps, cuda or cuda:N.")
    import torch

    if device == "auto":
        has_mps = torch.backends.mps.is_available()
        device = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    if device == "cpu":
        return Hardware(device, psutil.virtual_memory().total, _cpu_has_bfloat16())
    if device == "mps" and torch.backends.mps.is_available():
        return Hardware(device, torch.mps.recommended_max_memory(), native_bfloat16=False)
    if device != "mps" and (torch.device(device).index or 0) < torch.cuda.device_count():
        properties = torch.cuda.get_device_properties(device)
        return Hardware(device, properties.total_memory, properties.major >= 8)
    raise SetscError(f"This machine's torch has no {device} device. Use --device cpu.")


def _cpu_has_bfloat16() -> bool:
    import torch

    if hasattr(torch.cpu, "get_capabilities"):
        capabilities = torch.cpu.get_capabilities()
        named = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
        # Without oneDNN's kernels (as on Apple's CPUs) the instructions go unused.
        return named and torch.backends.mkldnn.is_available()
    return bool(torch.cpu._is_avx512_bf16_supported())


def keep_freed_memory(keep: bool = True) -> None:
    """glibc hands freed tensors back to the kernel, and faulting them in again slows every pass."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mmap_max = -1, -3, -4  # The names in malloc.h.
        libc = ctypes.CDLL(None)
        # Without `keep`, these are the values at which glibc settles by itself.
        libc.mallopt(trim_threshold, 1 << 30 if keep else 64 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(mmap_max, 0 if keep else 65_536)


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an exception class for it; MPS and the CPU only say so."""
    said = re.search("out of memory|(can't|cannot) allocate memory", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError) or bool(said) or "OutOfMemory" in type(error).__name__
