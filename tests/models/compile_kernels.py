"""Compiles every kernel at real models' sizes for a card that need not be here.

Usage: python -m tests.models.compile_kernels CAPABILITY. It prints a JSON line for each.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from setsc.models.fused import FusedSteps
from setsc.models.packing import Sequences, pack
from setsc.models.steps import Distances, bucket_rows

TOKENS = 40


def only_compile(kernel, grid):
    def launch(*arguments, **options):
        made = kernel.run(*arguments, grid=grid, warmup=True, **options)
        facts = {"name": made.name, "shared": made.metadata.shared, "mma": "mma" in made.asm["ptx"]}
        print(json.dumps(facts | {"dtype": str(arguments[0].dtype)}))

    return launch


def decoder(batch, dtype, float8):
    """At Dream's sizes, which are not powers of two, and with Qwen3's norm of each head."""
    steps = FusedSteps(float8)
    x = torch.ones(TOKENS, 3584, dtype=dtype)
    angles = torch.ones(TOKENS, 64)
    heads = torch.ones(TOKENS, 36, 128, dtype=dtype)
    steps.add_norm(x, x, x[0], 1e-5)
    steps.gated(torch.ones(TOKENS, 2 * 18944, dtype=dtype))
    steps.rotate(heads[:, :32], angles, angles, None if float8 else heads[0, :32], 1e-5)
    steps.attend(*heads.split([28, 4, 4], 1), batch, None, None)


def deberta(batch, dtype):
    steps = FusedSteps(False)
    x = torch.ones(TOKENS, 768, dtype=dtype)
    table = torch.ones(512, 12, 64, dtype=dtype)
    distances = Distances(table, table, bucket_rows(512, 256, 512))
    steps.add_layer_norm(x, x, torch.nn.LayerNorm(768, dtype=dtype))
    steps.attend(*torch.ones(TOKENS, 3, 12, 64, dtype=dtype).unbind(1), batch, None, distances)


def main(capability):
    JITFunction.__getitem__ = only_compile
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    batch = pack(Sequences.of([[0] * TOKENS]), torch.device("cpu"))
    decoder(batch, torch.float16, float8=False)
    decoder(batch, torch.bfloat16, float8=capability >= 89)
    deberta(batch, torch.float16)
    if capability == 89:  # It has the least shared memory, of which float32 needs most.
        decoder(batch, torch.float32, float8=False)


if __name__ == "__main__":
    main(int(sys.argv[1]))
