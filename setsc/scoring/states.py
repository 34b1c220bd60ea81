"""Hidden states in a compact form that no fit changes: a fixed projection, in 8 bits."""

import hashlib

import numpy as np

# Cached states and stored probes depend on the projection, so another one needs another name.
DIMENSIONS = 256
FORM = f"fourier-{DIMENSIONS}"


def compact(states: np.ndarray) -> np.ndarray:
    """[pairs, bytes]: a float32 scale, then the values.

    Fixed random signs and a Fourier transform turn the space so that every direction holds an
    equal share. Dropping some then keeps angles, and no outlier uses up the 8 bits.
    """
    width = states.shape[1]
    signs = np.frombuffer(hashlib.shake_128(b"setsc").digest(width), np.uint8) % 2 * 2.0 - 1
    turned = np.fft.rfft(states * signs, norm="ortho").view(float)[:, :DIMENSIONS]
    scale = (np.abs(turned).max(axis=1, keepdims=True) / 127 + 1e-30).astype("<f4")
    return np.hstack([scale.view(np.int8), np.rint(turned / scale).astype(np.int8)])


def expand(stored: np.ndarray) -> np.ndarray:
    return stored[..., 4:] * np.ascontiguousarray(stored[..., :4]).view("<f4")
