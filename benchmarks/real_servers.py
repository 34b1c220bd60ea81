"""`--endpoint` on real Ollama and llama.cpp servers, against the same model run by setsc itself.

It needs `ollama` and `llama-server` on the PATH. Both are started on loopback, and then ended.
From conda-forge, install each in an environment of its own: in a shared one, Ollama crashes.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

from benchmarks.common import print_table
from setsc import Classifier
from setsc.data.read.documents import Corpus
from setsc.data.table import ReadOptions
from setsc.models import hub
from setsc.scoring.prompts import load_prompt

EXAMPLES = Path(__file__).parent.parent / "examples"
LABELS = ["billing", "a software bug", "praise"]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def started(command: list[object], address: str, env: dict[str, str]) -> Iterator[str]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=env, **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.HTTPError):
                    if httpx.get(f"http://{address}/v1/models", trust_env=False).is_success:
                        break
                time.sleep(0.3)
            yield f"http://{address}/v1"
        finally:
            process.terminate()


def imported(checkpoint: Path, scratch: Path, env: dict[str, str]) -> Path:
    """The GGUF file that Ollama makes of the model."""
    shutil.copytree(checkpoint, scratch / "model")  # Ollama does not follow the hub's links.
    # The model's own chat template, with the system turn that it adds to every conversation.
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    turns = (
        f"<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n{{{{ .Prompt }}}}<|im_end|>\n"
    )
    (scratch / "Modelfile").write_text(
        f'FROM ./model\nTEMPLATE """{turns}<|im_start|>assistant\n"""\n'
    )
    subprocess.run(
        ["ollama", "create", "smol"], cwd=scratch, env=env, check=True, capture_output=True
    )
    return next(
        file for file in (scratch / "models/blobs").iterdir() if file.read_bytes()[:4] == b"GGUF"
    )


def main() -> None:
    checkpoint = hub.find("smollm2")
    hub.fetch_weights(checkpoint)
    texts = [each.text for each in Corpus([str(EXAMPLES / "test.csv")], ReadOptions()).first(15)]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["SETSC_CACHE_DIR"] = str(scratch / "cache")
        # The local scorer reads one spelling of each answer, at the start of the model's turn.
        prompt = scratch / "prompt.toml"
        layout = json.dumps(load_prompt("chat").layout)
        prompt.write_text(f'chat = true\nlayout = {layout}\nanswers = ["Yes", "No"]\n')

        def scores(**how: str) -> np.ndarray:
            return (
                Classifier(LABELS, prompt=prompt, dtype="float32", **how)
                .decision_function(texts)
                .ravel()
            )

        local = scores(model="smollm2")
        address = free_address()
        env = os.environ | {
            "OLLAMA_HOST": address,
            "OLLAMA_MODELS": str(scratch / "models"),
            "OLLAMA_NO_CLOUD": "1",
            "HOME": folder,
        }
        with started(["ollama", "serve"], address, env) as url:
            weights = imported(checkpoint.folder, scratch, env)
            found["Ollama"] = scores(model="smol", endpoint=url)
        address = free_address()
        command = [
            "llama-server",
            "-m",
            weights,
            "--host",
            "127.0.0.1",
            "--port",
            address.split(":")[1],
        ]
        with started(command, address, env) as url:
            found["llama.cpp"] = scores(model="smollm2", endpoint=url)
    rows = [
        [
            name,
            len(theirs),
            f"{np.corrcoef(local, theirs)[0, 1]:.3f}",
            f"{np.abs(local - theirs).mean():.3f}",
        ]
        for name, theirs in found.items()
    ]
    print_table(["Server", "Pairs", "Correlation", "Mean difference in the score"], rows)


if __name__ == "__main__":
    main()
