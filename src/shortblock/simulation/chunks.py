"""A chunk of trials: its size, and its sums, which are the same wherever it is run."""

import math
import time
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from shortblock.core.channel import Conditions, Fades, Level
from shortblock.core.csi import CSI
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, private_global_seed, random_bits
from shortblock.links.transmission import conditions_at, send
from shortblock.modems.checks import evaluating
from shortblock.simulation.counts import NOT_MEASURED, Stream, Sums
from shortblock.simulation.curve import Curve

# Chunk sizes in units, the last of them repeated. Totals are round: 1, 2, 5, 10, 20 … Stored
# samples count chunks, so these never change.
_CPU_CHUNKS = (1, 1, 3, 5, 10, 20)
_GPU_CHUNKS = (1, 1, 3, 5, 10, 30, 50, 100, 300, 500, 1000, 2000)
_UNIT_USES = 250_000
# A user's network may not tile its batch, so it gets a tenth as much at once.
_GPU_USES, _USERS_GPU_USES = 2**24, 2**20


@dataclass(frozen=True)
class Chunks:
    """Some chunks of the point `identity`, as a worker is given them."""

    identity: str
    level: Level
    fades: Fades
    stream: Stream
    indices: range


def chunk_trials(curve: Curve, gpu: bool, index: int) -> int:
    """How many trials chunk `index` has: a unit is 1,000 blocks, or fewer if they are long."""
    modem = curve.modem
    unit = next(
        (size for size in (1000, 100, 10) if size * modem.n <= _UNIT_USES * modem.blocks_in_frame),
        1,
    )
    unit = max(unit // modem.blocks_in_frame, 1)
    sizes = list(_CPU_CHUNKS)
    if gpu:
        most = (_USERS_GPU_USES if curve.users_parts else _GPU_USES) // (unit * modem.n)
        sizes = [size for size in _GPU_CHUNKS if size <= max(most, 1)]
    return unit * sizes[min(index, len(sizes) - 1)]


def chunk_blocks(curve: Curve, gpu: bool, index: int) -> int:
    return chunk_trials(curve, gpu, index) * curve.modem.blocks_in_frame


def simulate_chunks(curve: Curve, chunks: Chunks, device: torch.device) -> tuple[list[Sums], float]:
    """The sums of each chunk, and the seconds that they took. A worker without a GPU will do."""
    started, (seed, gpu) = time.perf_counter(), chunks.stream
    curve = curve.on(device if torch.cuda.is_available() else torch.device("cpu"))
    modem, sums = curve.modem, []
    with evaluating(modem):
        for index in chunks.indices:
            key = (chunks.identity, seed, index, *["gpu"] * gpu)
            trials = chunk_trials(curve, gpu, index)
            rows = torch.zeros(trials, dtype=torch.long, device=modem.device)
            conditions = conditions_at([chunks.level], modem.k / modem.n, rows)
            with private_global_seed("layers", *key):
                generator = keyed_generator(*key, device=modem.device)
                bits, blocks, *weighted = chunk_sums(
                    curve, conditions, chunks.fades, generator
                ).tolist()
            sums.append(Sums(trials, int(bits), int(blocks), *weighted))
    return sums, time.perf_counter() - started


def chunk_sums(
    curve: Curve, conditions: Conditions, fades: Fades, generator: torch.Generator
) -> Tensor:
    """The fields of `Sums` after `trials`, still on the device."""
    modem = curve.modem
    bits = random_bits((len(conditions.noise_power), modem.k), generator)
    y, csi, weight = send(
        modem.encode(bits), curve.channel, conditions, fades, generator, modem.blocks
    )
    decided, llr, passed = _detect(modem, y, csi, curve.decision == "codeword")

    wrong = (
        (decided.float() - bits).abs_().unflatten(1, (modem.blocks_in_frame, -1)).sum(2).double()
    )
    errors, failed, weight = wrong.sum(1), wrong.clamp_max_(1).sum(1), weight.double()
    bit, block = weight * errors, weight * failed
    entropy = undetected = weight.new_full((), NOT_MEASURED)
    if llr is not None:
        # Below −30, softplus is nothing beside the sum, and far below it is slow.
        losses = nn.functional.softplus(llr.addcmul(llr, bits, value=-2).clamp_min_(-30))
        entropy = weight @ losses.sum(1).double() / math.log(2)
    if passed is not None:
        undetected = weight @ (wrong * passed.reshape(wrong.shape)).sum(1)
    counts = [errors.sum(), failed.sum(), bit.sum(), bit @ bit, block.sum(), block @ block]
    return torch.stack([*counts, entropy, undetected])


def _detect(
    modem: Modem, y: Tensor, csi: CSI, codewords: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The decided bits; their LLRs, if it has them; and which blocks passed its check, if any."""
    if modem.detects_errors:
        decided, passed = modem.decide_and_check(y, csi)
        return decided, None, passed
    if not modem.has_soft_output or (codewords and modem.decides_fast):
        return modem.decide(y, csi), None, None
    llr = modem.decode(y, csi).float()
    decided = llr > 0
    if codewords and not modem.decides_by_its_llrs:
        decided = modem.decide(y, csi)
    elif codewords:
        # If the bits' error probabilities sum to under 1/2, their signs spell the likeliest word.
        rows = (llr.abs().neg_().sigmoid_().sum(1) > 0.45).nonzero()[:, 0]
        if len(rows):
            decided[rows] = modem.decide(y[rows], csi[rows])
    return decided, llr, None
