"""Where tensors live and in which precision they are multiplied."""

import ctypes
import platform
from typing import Literal

import numpy as np
import torch

Precision = Literal["auto", "fp32", "bf16"]


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def matmul_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the device has instructions for it, since emulating them is slower than fp32."""
    if precision != "auto":
        native = precision == "bf16"
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def upload(array: np.ndarray, device: torch.device, dtype: type = np.int64) -> torch.Tensor:
    """Send an array to the device. From pinned memory the copy is queued, so the host runs on ahead."""
    tensor = torch.from_numpy(np.array(array, dtype))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of a step's tensors instead of returning it and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3  # parameter numbers from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
        mallopt(top_pad, 64 << 20)  # for the heaps of other threads, such as the one that Ray trains in
