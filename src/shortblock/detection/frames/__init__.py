"""The frame receiver: one for a running relay's loop, multipath, antennas and Doppler."""

from shortblock.detection.frames.arrays import decode_frames
from shortblock.detection.frames.decoders import has_soft_decoder
from shortblock.detection.frames.emptied import EmptiedLoop
from shortblock.detection.frames.receiver import FrameReceiver, Layout, Received

__all__ = [
    "EmptiedLoop",
    "FrameReceiver",
    "Layout",
    "Received",
    "decode_frames",
    "has_soft_decoder",
]
