"""`decode_frames`: the frame receiver for a user's arrays."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shortblock.core.arrays import as_tensor
from shortblock.core.csi import COMPLEX_FIELDS, CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.link import MAX_TAPS, Link
from shortblock.core.modem import Modem
from shortblock.detection.frames.decoders import needs_phase
from shortblock.detection.frames.direct_path import decoded
from shortblock.detection.frames.receiver import FIELD_AXES, FrameReceiver, Layout
from shortblock.detection.frames.start import is_coherent

_CPU = torch.device("cpu")


def decode_frames(
    modem: Modem,
    y: Tensor | ArrayLike,
    csi: CSI | None = None,
    *,
    taps: int = 4,
    before: Tensor | ArrayLike | None = None,
    pilots: Tensor | ArrayLike | None = None,
    paths: int = 1,
    direct_path: bool | None = None,
    doppler: float = 0.0,
) -> Tensor | np.ndarray:
    """LLRs `[frames, blocks, k]` of frames that each came through one unknown filter.

    The filter may be a running relay with any echo, multipath, or both. It is estimated from each
    frame's own data. NumPy arrays give NumPy back.

    Args:
        modem: What was sent. It needs a soft decoder, or k of at most 16.
        y: `[frames, (antennas,) blocks, n]`, in the order received.
        csi: What is known of each frame. Any field may be left out: gains are
            `[frames, (antennas,) (paths)]`, and powers `[frames]` or one number. `h` means a
            direct link, which has no loop.
        taps: How many uses late the relay's echo may be, from 0 to 16.
        before: What was received just before each frame, `[frames, (antennas,) taps]`.
        pilots: Known symbols `[pilot blocks, n]` that open every frame. `y` includes them, and the
            result does not. With no gains in `csi` they settle the phase, if the code cannot.
        paths: How many taps lie between source and destination, where `csi` has no gains.
        direct_path: Whether the destination hears the source too, where `csi` has no `h_sd`. By
            default one is looked for in frames that decode badly without it.
        doppler: The largest Doppler shift to allow for, in cycles a use. The gains in `csi` are
            then those at each frame's first use.

    >>> import shortblock as sb
    >>> from scipy.signal import lfilter
    >>> modem = sb.load("qpsk+hamming")
    >>> bits = np.random.default_rng(0).integers(2, size=(1, 16, 8))
    >>> y = lfilter([0.4j], [1, 0, -0.9], modem.encode(bits).ravel()).reshape(1, 16, 7)
    >>> llr = sb.decode_frames(modem, y, sb.CSI(h_sr=1j, h_rd=1))
    >>> bool(((llr > 0) == bits).all())
    True
    """
    if not isinstance(modem, Modem):
        raise InputError(f"modem must be a shortblock.Modem, not {modem!r:.40}: use sb.load")
    if not isinstance(csi, CSI | None):
        raise InputError(f"csi must be a shortblock.CSI, not a {type(csi).__name__}")
    samples = _finite("y", y, torch.complex64)
    if samples.ndim not in (3, 4) or samples.shape[-1] != modem.n or 0 in samples.shape[1:]:
        raise InputError(
            f"y must have shape [frames, (antennas,) blocks, {modem.n}], not {list(samples.shape)}"
        )
    samples = samples if samples.ndim == 4 else samples[:, None]
    frames, antennas, blocks, n = samples.shape
    given = (csi.known() if csi else {}) | ({} if before is None else {"before": before})
    known = CSI(**{k: _field(k, v, frames, antennas) for k, v in given.items() if k in FIELD_AXES})

    head = _finite("pilots", [] if pilots is None else pilots, torch.complex64).flatten()
    if len(head) % n or len(head) >= blocks * n:
        raise InputError(
            f"pilots must be whole blocks of {n} uses, and fewer than {blocks} of them"
        )
    taps, paths = whole_number("taps", taps, 0, MAX_TAPS), whole_number("paths", paths, 1, 31)
    if not (is_coherent(known) or head.any()) and (paths > 1 or needs_phase(modem)):
        raise InputError(
            f"nothing settles the gain's phase for {modem.name}: pass CSI(h_sr=..., h_rd=...) or "
            "CSI(h=...), or pilots"
        )
    blocks -= len(head) // n
    shift = Link(doppler=doppler).doppler or 0.0
    receiver = FrameReceiver(modem, Layout.after(head, blocks, n), taps, paths, doppler=shift)
    with torch.no_grad():
        empty = samples.real.new_empty(0, blocks, modem.k)
        llr = decoded(receiver, samples.flatten(2), known, direct_path) if frames else empty
    return llr.to(y.device) if isinstance(y, Tensor) else llr.numpy(force=True)


def _field(name: str, value: Tensor | ArrayLike, frames: int, antennas: int) -> Tensor:
    """A field of the CSI with a row a frame."""
    tensor = _finite(name, value, torch.complex64 if name in COMPLEX_FIELDS else torch.float32)
    if not tensor.is_complex() and (tensor < 0).any():
        raise InputError(f"{name} must not be negative: give it as a plain ratio, not in dB")
    axes = FIELD_AXES[name]
    leading = (frames, antennas) if axes == 2 else (frames,)
    if tensor.ndim == 0:
        return tensor.expand(leading)
    if axes == 2 and antennas == 1 and tensor.ndim < 3:
        tensor = tensor[:, None]
    taps = tensor.shape[len(leading) :]
    if tensor.shape[: len(leading)] != leading or len(taps) > min(axes, 1) or 0 in taps:
        wanted = ", ".join(map(str, leading[: 1 + (antennas > 1)])) + ", (taps)" * bool(axes)
        raise InputError(f"{name} must have shape [{wanted}], not {list(np.shape(value))}")
    if name != "before" and taps.numel() > 2 * MAX_TAPS:
        raise InputError(f"{name} has {taps[0]} taps: give one gain a path, not one a use")
    return tensor


def _finite(name: str, value: Tensor | ArrayLike, dtype: torch.dtype) -> Tensor:
    tensor = as_tensor(name, value, dtype, _CPU)
    if not tensor.isfinite().all():
        raise InputError(f"{name} holds NaN or infinity")
    return tensor
