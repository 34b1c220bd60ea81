"""A table as an ONNX model, which gives the probabilities that `StaticTable.log_odds` implies."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from setsc.models.static import NOTHING_TO_READ, StaticTable

_OPSET = 17
_FILE_VERSION = 8  # the oldest that has this opset, so that older runtimes open it


def as_onnx(table: StaticTable) -> bytes:
    constants = {
        "features": table.features,
        "weights": table.weights[:, None],
        "of_mean": table.of_mean,
        "of_maximum": table.of_maximum,
        "biases": table.biases,
        "one_more": np.array([0, 0, 0, 1], np.int64),
        "positions": np.array([1], np.int64),
        "last": np.array([2], np.int64),
        "tiny": np.array(1e-30, np.float32),
        "nothing": np.array(NOTHING_TO_READ, np.float32),
    }
    nodes = []

    def step(name: str, operation: str, *inputs: str, **attributes: Any) -> None:
        nodes.append(helper.make_node(operation, inputs, [name], **attributes))

    # One more position, which is masked, gives even an empty text a maximum.
    step("ids", "Pad", "input_ids", "one_more")
    step("padded_mask", "Pad", "attention_mask", "one_more")
    step("float_mask", "Cast", "padded_mask", to=TensorProto.FLOAT)
    step("mask", "Unsqueeze", "float_mask", "last")
    step("bytes", "Gather", "features", "ids")
    step("rows", "Cast", "bytes", to=TensorProto.FLOAT)

    step("own_weights", "Gather", "weights", "ids")
    step("masked_weights", "Mul", "own_weights", "mask")
    step("weighted_rows", "Mul", "rows", "masked_weights")
    step("sums", "ReduceSum", "weighted_rows", "positions", keepdims=0)
    step("total", "ReduceSum", "masked_weights", "positions", keepdims=0)
    step("divisor", "Max", "total", "tiny")
    step("means", "Div", "sums", "divisor")
    step("masked_rows", "Mul", "rows", "mask")
    step("maxima", "ReduceMax", "masked_rows", axes=[1], keepdims=0)

    step("by_mean", "MatMul", "means", "of_mean")
    step("by_maximum", "MatMul", "maxima", "of_maximum")
    step("log_odds", "Sum", "by_mean", "by_maximum", "biases")
    step("has_pieces", "Greater", "total", "tiny")
    step("final", "Where", "has_pieces", "log_odds", "nothing")
    step("probabilities", "Sigmoid", "final")

    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
        for name in ("input_ids", "attention_mask")
    ]
    shape = ["batch", len(table.biases)]
    output = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, shape)
    stored = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "static_student", inputs, [output], stored),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_FILE_VERSION,
        producer_name="setsc",
    )
    return model.SerializeToString()
