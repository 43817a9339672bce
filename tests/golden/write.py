"""Write the golden files. Run it with the release that they stand for, and never again."""

import contextlib
import json

import numpy as np
from golden.cases import CHECKPOINTS, MESSAGE, MODELS, POINTS, STORED, model

import shortblock as sb

CATALOGUE = ["4", "8", "16", "32", "4-nocsi", "8-nocsi", "12-nocsi"]


def interrupt_at(step):
    def watch(at):
        if at.step == step:
            raise KeyboardInterrupt

    return watch


def write_models():
    arrays, random = {}, np.random.default_rng(0)
    for name, options in MODELS.items():
        sb.train(**options, device="cpu").save(STORED / f"{name}.safetensors")
    names = [*(f"matched-{size}" for size in CATALOGUE), "published-8", "published-8-nocsi"]
    for name, source in {**{n: n for n in names}, **{n: model(n) for n in MODELS}}.items():
        modem = sb.load(source)
        bits = random.integers(0, 2, (16, modem.k), dtype=np.uint8)
        x = modem.encode(bits)
        y = 0.7 * x + 0.1 * random.normal(size=(*x.shape, 2)) @ [1, 1j]
        known = {"h_sr": 1, "h_rd": 0.8} if modem.link.channel == "relay" else {"h": 0.7}
        llr = modem.decode(y, sb.CSI(**known, noise_power=0.02))
        for part, array in {"bits": bits, "x": x, "y": y.astype(np.complex64), "llr": llr}.items():
            arrays[f"{name}/{part}"] = array
    np.savez_compressed(STORED / "blocks.npz", **arrays)


def write_checkpoints():
    for name, step in CHECKPOINTS.items():
        with contextlib.suppress(KeyboardInterrupt):
            path = STORED / f"{name}.checkpoint"
            sb.train(**MODELS[name], device="cpu", checkpoint=path, on_step=interrupt_at(step))


def write_results():
    ids = {}
    for name, (modem, options) in POINTS.items():
        size = {"max_blocks": 2000, "precision": 1e-3, "device": "cpu"}
        [point] = sb.simulate(modem, **options, **size, output=STORED / "results.csv")
        ids[name] = point.point
    (STORED / "points.json").write_text(json.dumps(ids, indent=1) + "\n")
    sb.simulate("16qam", ebn0=6, max_blocks=1000, seed=1, output=STORED / "results.json")
    sb.study(STORED / "study.toml", STORED / "study", device="cpu", only="train")
    sb.study(STORED / "study.toml", STORED / "study", device="cpu", only="simulate")


def write_recordings():
    (message := STORED / "message.bin").write_bytes(MESSAGE)
    outer = {"outer": "ldpc", "outer_k": 400, "outer_n": 1200}
    sb.encode_file("matched-8", message, STORED / "sent.cf32", **outer)
    sb.apply_channel(STORED / "sent.cf32", STORED / "relayed.sigmf", channel="relay", ebn0=35)
    sb.encode_file("16qam", message, STORED / "plain.npy")
    message.unlink()


if __name__ == "__main__":
    write_models()
    write_checkpoints()
    write_results()
    write_recordings()
