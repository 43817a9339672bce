"""Choosing the device that a job runs on."""

import torch

from shortblock.core.errors import InputError, one_of


def pick_device(device: str | torch.device) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N` as a device that exists."""
    kind, _, index = str(device).partition(":")
    kind = one_of("device", kind, ("auto", "cpu", "cuda"))
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if index not in ("", *map(str, range(torch.cuda.device_count()))) or (
        not torch.cuda.is_available()
    ):
        raise InputError(f"device {str(device)!r} is not available to torch here: use cpu")
    return torch.device("cuda", int(index or torch.cuda.current_device()))
