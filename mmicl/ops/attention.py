"""Attention with no gradient, for one set of tokens."""

import math

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# 2^f for f from 0 to 1, highest power first. Its error of 0.01% is far below bfloat16's rounding.
POWER_OF_TWO = (0.0790857, 0.2251110, 0.6957600, 1.0)


@numba.njit(cache=True, fastmath=True, nogil=True)
def _exponentiate(bits: np.ndarray, scale: float) -> np.ndarray:
    """Replace bfloat16 numbers, given as int16, by exp(scale * (x - the row's maximum)). Returns each row's sum."""
    sums, factor = np.empty((len(bits), 1), np.float32), np.float32(scale / math.log(2))
    a, b, c, d = [np.float32(each) for each in POWER_OF_TWO]
    for r in range(len(bits)):
        row, top, total = bits[r], np.int16(-32768), np.float32(0)
        for i in range(len(row)):  # with a negative number's other bits flipped, integers sort as the floats do
            top = max(top, np.int16(row[i] ^ (row[i] >> 15) & 0x7FFF))
        largest = np.int32((top ^ (top >> 15) & 0x7FFF) << 16).view(np.float32)
        for i in range(len(row)):
            power = max((np.int32(row[i] << 16).view(np.float32) - largest) * factor, np.float32(-100))
            whole = np.floor(power)
            f = power - whole
            value = np.int32(np.float32(((a * f + b) * f + c) * f + d).view(np.int32) + (np.int32(whole) << 23))
            total += value.view(np.float32)
            row[i] = np.int32(value + 0x8000) >> 16
        sums[r] = total
    return sums


@torch.no_grad()
def attend(queries: Tensor, keys: Tensor, values: Tensor, *, scale: float) -> Tensor:
    """``softmax(scale * queries @ keys.T) @ values`` for each head: (heads, n, width) to (n, heads * width)."""
    if queries.device.type != "cpu" or queries.dtype != torch.bfloat16:
        if values.shape[2] != queries.shape[2]:  # torch has no fused kernel for these, and its fallback is slow
            return ((queries * scale @ keys.mT).softmax(2) @ values).transpose(0, 1).flatten(1)
        attended = F.scaled_dot_product_attention(queries[None], keys[None], values[None], scale=scale)
        return attended[0].transpose(0, 1).flatten(1)
    # torch's fused kernel does not use AVX-512 bf16 products, and its softmax is more exact, and slower, than needed.
    heads = []
    for q, k, v in zip(queries, keys, values):
        weights = q @ k.T
        sums = _exponentiate(weights.view(torch.int16).numpy(), scale)
        heads.append((weights @ v).div_(torch.from_numpy(sums)))
    return torch.cat(heads, 1)
