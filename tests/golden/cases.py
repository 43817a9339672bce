"""The calls behind the files in 0.1.0/, which commit 9ff2b2d wrote with `write.py`."""

from pathlib import Path

STORED = Path(__file__).parent / "0.1.0"
OWN_MODEM, OWN_CHANNEL = f"{STORED}/own.py:Net", f"{STORED}/own.py:Echo"

_RELAY = {"channel": "relay", "k": 3, "n": 3, "steps": 40, "batch_size": 64}
_NETWORK = {"k": 2, "n": 2, "samples": 2000, "encoder_widths": "8", "decoder_widths": "16"}
MODELS = {
    "matched": _RELAY,
    "matched-blind": _RELAY | {"csi": "none"},
    "matched-corrected": _RELAY | {"effects": "relay_saturation=3", "peak": 2},
    "matched-trellis": _RELAY | {"k": 4, "n": 4, "memory": 2},
    "matched-direct": {"channel": "rayleigh", "k": 3, "n": 2, "steps": 40, "restarts": 1},
    "autoencoder": {"design": "autoencoder", "epochs": 12, "products": "float32"} | _NETWORK,
    "vae": {"design": "vae", "k": 2, "n": 1, "width": 8, "length": 4, "epochs": 3, "samples": 640},
    "own": {"design": OWN_MODEM, "channel": "awgn", "steps": 100, "learning_rate": 0.03},
}
# Each was interrupted at this step.
CHECKPOINTS = {"autoencoder": 30, "own": 50, "vae": 15, "matched": 20}


def model(name):
    path = f"{STORED}/{name}.safetensors"
    return f"{OWN_MODEM}@{path}" if name == "own" else path


_LOOP = {"channel": "relay", "ebn0": 20, "rsi": 0}
_HARDWARE = "source_iq_gain=1 relay_saturation=3 relay_phase_noise=2 destination_bits=6"
POINTS = {
    "awgn": ("16qam", {"ebn0": 6}),
    "awgn-codeword": ("8psk", {"esn0": 9, "decision": "codeword"}),
    "awgn-hard": ("bpsk+hamming:hard", {"ebn0": 3}),
    "rayleigh": ("qpsk+hamming", {"channel": "rayleigh", "ebn0": 10}),
    "rayleigh-plain": ("qpsk", {"channel": "rayleigh", "ebn0": 10, "weighted": False}),
    "rayleigh-blind": ("dqpsk+hamming", {"channel": "rayleigh", "ebn0": 15}),
    "rayleigh-estimated": ("qpsk", {"channel": "rayleigh", "ebn0": 10, "csi_quality": 1}),
    "rayleigh-pilots": ("qpsk+hamming", {"channel": "rayleigh", "ebn0": 10, "effects": "pilots=2"}),
    "rayleigh-rician": ("qpsk", {"channel": "rayleigh", "ebn0": 8, "effects": "rician=3"}),
    "relay-hard": ("qpsk+hamming:hard", _LOOP),
    "relay-loop": ("qpsk+hamming:loop", _LOOP),
    "relay-nearest": ("qpsk+hamming:nearest", _LOOP),
    "relay-exact": ("bpsk+hamming:exact", _LOOP),
    "relay-genie": ("bpsk+hamming:genie", _LOOP | {"csi": "genie"}),
    "relay-fixed": ("dbpsk+hamming:loop", _LOOP),
    "relay-half": ("bpsk+hamming:loop", {"channel": "relay", "ebn0": 15, "duplex": "half"}),
    "relay-agc": ("bpsk+hamming:loop", _LOOP | {"relay_gain": "agc"}),
    "relay-estimated": ("bpsk+hamming:loop", _LOOP | {"csi_quality": 0.5}),
    "relay-hardware": ("bpsk+hamming:loop", _LOOP | {"effects": _HARDWARE}),
    "relay-pilots": ("bpsk+hamming:loop", _LOOP | {"effects": "pilots=2"}),
    "relay-carried": ("bpsk+hamming:loop", _LOOP | {"effects": "carry_over=2 direct_path=-10"}),
    "relay-decoding": ("bpsk+hamming:loop", _LOOP | {"effects": "decode_and_forward"}),
    "measured": ("qpsk", {"channel": f"{STORED}/gains.csv", "ebn0": 8}),
    "outer": ("qpsk", {"ebn0": 0, "outer": "ldpc", "outer_k": 100, "outer_n": 300}),
    "own-channel": ("qpsk", {"channel": OWN_CHANNEL, "ebn0": 5}),
    "published-8": ("published-8", {"ebn0": 20, "rsi": 0}),
    "matched-8": ("matched-8", {"ebn0": 20, "rsi": 0}),
    **{f"model-{name}": (model(name), {"ebn0": 6}) for name in MODELS},
}
MESSAGE = b"short blocks, long ago"
