"""Choosing the device that a job runs on."""

import torch

from shortblock.core.errors import InputError, one_of


def pick_device(device: str | torch.device, *, gpu_pays: bool = True) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N` as a device that exists.

    `auto` is the GPU if there is one and it `gpu_pays`: the job can run there, and is long enough
    to earn the second that starting CUDA takes.
    """
    kind, _, index = str(device).partition(":")
    kind = one_of("device", kind, ("auto", "cpu", "cuda"))
    if kind == "cpu" or (kind == "auto" and not (gpu_pays and torch.cuda.is_available())):
        return torch.device("cpu")
    if index not in ("", *map(str, range(torch.cuda.device_count()))) or (
        not torch.cuda.is_available()
    ):
        raise InputError(f"device {str(device)!r} is not available to torch here: use cpu")
    return torch.device("cuda", int(index or torch.cuda.current_device()))


def describe_device(device: torch.device) -> str:
    """A device in words, as in `on the CPU`.

    >>> describe_device(torch.device("cpu"))
    'the CPU'
    """
    return "the CPU" if device.type == "cpu" else f"{device} ({torch.cuda.get_device_name(device)})"
