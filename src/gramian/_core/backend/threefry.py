"""The draws of ``jax.random`` in NumPy, so that a seed means the same on every backend.

The generator is Threefry-2x32 (Salmon et al. 2011), applied to each draw's position. Keys are
(..., 2), and each gives its own draws.
"""

import math

import numpy as np

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def words(key: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    keys = key[..., :1], key[..., 1:], key[..., :1] ^ key[..., 1:] ^ 0x1BD11BDA
    a, b = keys[0].repeat(count, -1), np.arange(count, dtype=np.uint32) + keys[1]
    for stage in range(1, 6):
        for bits in _ROTATIONS[(stage - 1) % 2]:
            a = a + b
            b = a ^ (b << bits | b >> 32 - bits)
        a, b = a + keys[stage % 3], b + keys[(stage + 1) % 3] + stage
    return a, b


def symmetric_uniform(key: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Within (−1, 1), from 52 bits each."""
    high, low = words(key, math.prod(shape))
    least = np.nextafter(-1.0, 0)
    return ((high * 2.0**-32 + (low >> 12) * 2.0**-52) * (1 - least) + least).reshape(
        key.shape[:-1] + shape
    )


def integers(keys: np.ndarray, count: int, stop: int) -> np.ndarray:
    """Below ``stop``, from the words of two keys, (..., 2, 2)."""
    high, low = (np.bitwise_xor(*words(keys[..., i, :], count)) % stop for i in (0, 1))
    return (high * ((2**16 % stop) ** 2 % 2**32 % stop) + low) % stop
