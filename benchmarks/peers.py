"""An embedding model under ONNX Runtime and OpenVINO, in float32 and in 8 bits."""

import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from setsc.scoring.local import LocalSpec

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], np.ndarray]


class _States(torch.nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(folder, attn_implementation="eager").eval()

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


class Peers:
    """Each gets the texts sorted by length, so that little is padding."""

    def __init__(self, spec: LocalSpec, sample: Sequence[str], scratch: Path) -> None:
        from onnxruntime import quantization

        self.framer = spec.framer(spec.checkpoint())
        plain, dynamic, compressed = (
            str(scratch / f"{name}.onnx") for name in ("plain", "dynamic", "compressed")
        )
        _, feed = self._batches(sample[:4], 4)[0]
        axes = {name: {0: "texts", 1: "tokens"} for name in ("ids", "mask", "states")}
        logging.disable(logging.WARNING)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _States(spec.checkpoint().folder),
                tuple(map(torch.from_numpy, feed.values())),
                plain,
                input_names=["ids", "mask"],
                output_names=["states"],
                dynamic_axes=axes,
                dynamo=False,
            )

        quantization.quantize_dynamic(
            plain, dynamic, ["MatMul"], extra_options={"MatMulConstBOnly": True}
        )
        _store_weights_in_8_bits(plain, compressed)
        self.runs = {
            ("ONNX Runtime", "float32"): _onnx_runtime(plain),
            ("OpenVINO", "float32"): _openvino(plain),
            ("ONNX Runtime", "8 bits"): _onnx_runtime(dynamic),
            ("OpenVINO", "8 bits"): _openvino(compressed),
        }

    def encode(self, run: Run, texts: Sequence[str], batch_size: int) -> np.ndarray:
        vectors = {}
        for rows, feed in self._batches(texts, batch_size):
            sums = (run(feed) * feed["mask"][..., None].astype(np.float32)).sum(axis=1)
            vectors.update(
                zip(rows, sums / np.linalg.norm(sums, axis=1, keepdims=True), strict=True)
            )
        return np.array([vectors[row] for row in range(len(texts))])

    def _batches(self, texts: Sequence[str], size: int) -> list[tuple[list[int], Feed]]:
        frame = self.framer.for_label("")
        ids = [frame.fill(document)[0] for document in self.framer.documents(texts)]
        order = sorted(range(len(ids)), key=lambda row: -len(ids[row]))
        batches = []
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            lengths = np.array([len(ids[row]) for row in rows])
            mask = np.arange(lengths[0]) < lengths[:, None]
            padded = np.zeros(mask.shape, np.int64)
            padded[mask] = np.concatenate([ids[row] for row in rows])
            batches.append((rows, {"ids": padded, "mask": mask.astype(np.int64)}))
        return batches


def _store_weights_in_8_bits(source: str, target: str) -> None:
    """In the form that OpenVINO multiplies in integers, with scales for each token."""
    import onnx
    from onnx.helper import make_node
    from onnx.numpy_helper import from_array, to_array

    model = onnx.load(source)
    graph = model.graph
    multiplied = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for stored in [each for each in graph.initializer if each.name in multiplied]:
        name = stored.name
        weight = to_array(stored)
        scale = np.abs(weight).max(axis=0, keepdims=True) / 127 + 1e-12
        levels = (np.rint(weight / scale) + 128).astype(np.uint8)
        parts = {"levels": levels, "zero": np.full(scale.shape, 128, np.uint8), "scale": scale}
        graph.initializer.remove(stored)
        graph.initializer.extend(from_array(x, f"{name} {part}") for part, x in parts.items())
        floats = onnx.TensorProto.FLOAT
        unpacking = [
            make_node("Cast", [f"{name} levels"], [f"{name} float levels"], to=floats),
            make_node("Cast", [f"{name} zero"], [f"{name} float zero"], to=floats),
            make_node("Sub", [f"{name} float levels", f"{name} float zero"], [f"{name} signed"]),
            make_node("Mul", [f"{name} signed", f"{name} scale"], [name]),
        ]
        for place, node in enumerate(unpacking):
            graph.node.insert(place, node)
    onnx.save(model, target)


def _onnx_runtime(path: str) -> Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def _openvino(path: str) -> Run:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128}
    model = openvino.Core().compile_model(path, "CPU", settings)
    return lambda feed: model(feed)[0]
