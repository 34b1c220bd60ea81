"""NumPy arrays in JSON: small ones as lists, large ones packed."""

import base64
import math
import zlib
from typing import Any

import numpy as np

MOST_BYTES = 1_000_000_000  # of all of a profile's arrays, unpacked
_MOST_LISTED = 2000
_PACKED_TYPES = ("|u1", "<f2", "<f4", "<f8", "<i4", "<i8")


def packed(array: np.ndarray) -> dict[str, Any]:
    if 0 < array.size <= _MOST_LISTED and array.dtype == np.float64:
        return {"array": array.tolist()}
    little = array.astype(array.dtype.newbyteorder("<"))
    data = base64.b64encode(zlib.compress(little.tobytes())).decode()
    return {"dtype": little.dtype.str, "shape": list(array.shape), "zlib_base64": data}


def as_array(values: Any) -> np.ndarray:
    array = values if isinstance(values, np.ndarray) else np.array(values, np.float64)
    if not array.ndim or not np.isfinite(array).all():
        raise ValueError("an array holds something other than finite numbers")
    return array


class Unpacker:
    """A JSON object hook, for one file."""

    def __init__(self) -> None:
        self.room = MOST_BYTES

    def __call__(self, value: dict[str, Any]) -> Any:
        if value.keys() == {"array"} and isinstance(value["array"], list):
            return as_array(value["array"])
        if value.keys() != {"dtype", "shape", "zlib_base64"}:
            return value
        if value["dtype"] not in _PACKED_TYPES or min(value["shape"]) < 0:
            raise ValueError("an array has an unknown dtype or shape")
        size = math.prod(map(int, value["shape"])) * np.dtype(value["dtype"]).itemsize
        self.room -= size
        if self.room < 0:
            raise ValueError(f"its arrays unpack to more than {MOST_BYTES / 1e9:.0f} GB")
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(value["zlib_base64"]), size + 1)
        except zlib.error:
            data = b"?"
        if len(data) != size:
            raise ValueError("an array does not unpack to the size of its shape")
        return as_array(np.frombuffer(data, value["dtype"]).reshape(value["shape"]).copy())
