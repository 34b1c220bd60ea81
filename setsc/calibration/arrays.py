"""NumPy arrays as fields of a profile: small ones as JSON lists, large ones packed."""

import base64
import zlib
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

_MOST_LISTED = 2000
_PACKED_TYPES = ("<f4", "<f8", "<i4", "<i8")


def _dump(array: np.ndarray) -> Any:
    if array.size <= _MOST_LISTED and array.dtype == np.float64 and array.size:
        return array.tolist()
    little = array.astype(array.dtype.newbyteorder("<"))
    data = base64.b64encode(zlib.compress(little.tobytes())).decode()
    return {"dtype": little.dtype.str, "shape": list(array.shape), "zlib_base64": data}


def _load(value: Any) -> np.ndarray:
    try:
        if isinstance(value, dict):
            if value["dtype"] not in _PACKED_TYPES:
                raise ValueError(f"unknown dtype {value['dtype']}")
            data = zlib.decompress(base64.b64decode(value["zlib_base64"]))
            array = np.frombuffer(data, value["dtype"]).reshape(value["shape"]).copy()
        else:
            array = np.array(value, np.float64)
    except (KeyError, TypeError, zlib.error) as error:
        raise ValueError("not an array of numbers") from error
    if not np.isfinite(array).all():
        raise ValueError("not every number is finite")
    return array


Array = Annotated[np.ndarray, PlainValidator(_load), PlainSerializer(_dump)]
