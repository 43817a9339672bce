"""`simulate`: measure modems over a sweep, adding to what is stored."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Unpack

import torch

from shortblock.compute.cluster import Cluster, check_cluster, workers_on
from shortblock.compute.workers import Workers
from shortblock.core.link import LinkOptions
from shortblock.core.progress import progress
from shortblock.core.sweeps import Sweep
from shortblock.links.transmission import ChannelSource
from shortblock.modems.loading import ModemSource
from shortblock.simulation.engine import Target, sample
from shortblock.simulation.naming import describe, modem_name, trial_name
from shortblock.simulation.request import SimulationRequest, gpu_pays
from shortblock.simulation.results import Result, Results
from shortblock.simulation.store import Recorder, check_output


@dataclass(frozen=True)
class Progress:
    """What `on_progress` is given after each chunk: point `index` of `points`, so far."""

    result: Result
    index: int
    points: int
    finished: int

    def __str__(self) -> str:
        result = self.result
        where = describe(result, ["ebn0_db", "rsi_db", "csi_quality"])
        ber = f"{'<' if result.upper_bound else ''}{result.ber:.2e}"
        return (
            f"{modem_name(result)}, {where}: BER {ber}, {result.blocks:,} {trial_name([result])}s"
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `simulate`. `results` holds what had been measured."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


def simulate(
    modems: ModemSource | Iterable[ModemSource],
    *,
    channel: ChannelSource | None = None,
    ebn0: Sweep | None = None,
    esn0: Sweep | None = None,
    rsi: Sweep | None = None,
    csi_quality: Sweep | None = None,
    outer: str | None = None,
    outer_k: int | None = None,
    outer_n: int | None = None,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    matrix: str | None = None,
    precision: float | None = None,
    max_blocks: float | None = None,
    max_seconds: float = 60.0,
    decision: str = "bit",
    weighted: bool = True,
    seed: int = 0,
    device: str | torch.device = "auto",
    cluster: "Cluster | None" = None,
    workers: int | None = None,
    output: str | PathLike[str] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    **link: Unpack[LinkOptions],
) -> Results:
    """Error rates with 95% intervals, for one modem or several, at every point of the sweeps.

    A modem's link comes from these arguments, then from its memory, then from the trained modems
    beside it, then from the link's defaults.

    Args:
        modems: Anything that `load` takes, or several.
        channel: `awgn`, `rayleigh`, `relay`, a `Link`, a file of gains, or your own `Channel`.
        ebn0: Eb/N0 in dB: a number, several, or text such as `"0:2:10"`.
        esn0: Es/N0 in dB, in place of `ebn0`.
        rsi: The relay's residual self-interference in dB.
        csi_quality: The quality of the channel estimates; infinity is perfect.
        outer: An outer code for every modem, such as `ldpc`. A result's block is then its frame.
        outer_k: The information bits of `ldpc`; 3,872 by default.
        outer_n: Its coded bits; 11,616 by default.
        labels: A file of labels for the codebook files among the modems.
        layout: How those files are laid out, where that is unclear.
        matrix: What a code's matrix file holds, `parity` or `generator`, where that is unclear.
        precision: Stop a point when its BER interval's half-width is this share of the BER: 0.05
            by default, or 0.2 with an outer code.
        max_blocks: Stop a point at this many blocks: 20 million by default, or with an outer
            code the frames of 40 million bits.
        max_seconds: Stop a point after this long.
        decision: `bit` for the signs of the LLRs, which is best for BER, or `codeword` for the
            most likely one, which is best for BLER.
        weighted: Whether to use importance sampling of the fades, where it helps.
        seed: The seed of all randomness.
        device: `auto`, `cpu` or `cuda`.
        cluster: A Dask scheduler's address, or any Dask client. By default, this machine.
        workers: The most processes on this machine; by default one a core.
        output: A .csv or .json file to add to. Its samples are reused.
        on_progress: Is given a `Progress` after each chunk.
        **link: The options of `Link`, such as `csi`, `effects` or `coherence`.

    >>> [point] = simulate("bpsk", ebn0=4)
    >>> 0.011 < point.ber < 0.014
    True
    """
    check_cluster(cluster, workers)
    targets = SimulationRequest.from_keywords(
        modems=modems,
        channel=channel,
        ebn0=ebn0,
        esn0=esn0,
        rsi=rsi,
        csi_quality=csi_quality,
        outer=outer,
        outer_k=outer_k,
        outer_n=outer_n,
        labels=labels,
        layout=layout,
        matrix=matrix,
        precision=precision,
        max_blocks=max_blocks,
        max_seconds=max_seconds,
        decision=decision,
        weighted=weighted,
        seed=seed,
        **link,
    ).plan()
    with (
        workers_on(cluster, workers, device, gpu_pays=gpu_pays(targets)) as pool,
        progress(only_in_notebook=True) as update,
    ):
        show = on_progress or (lambda at: update(str(at), at.finished, at.points))
        return run_targets(targets, pool, output, show)


def run_targets(
    targets: list[Target],
    workers: Workers,
    output: str | PathLike[str] | None,
    on_progress: Callable[[Progress], object],
) -> Results:
    """However the run ends, `output` has what was measured."""
    known = {result.point: result for result in check_output(output)} if output else {}
    places, finished = {target: index for index, target in enumerate(targets)}, 0
    results: dict[Target, Result] = {}

    def keep(target: Target, result: Result) -> None:
        nonlocal finished
        results[target], finished = result, finished + (result.stop != "interrupted")
        recorder.add(result)
        on_progress(Progress(result, places[target], len(targets), finished))

    def in_order() -> Results:
        return Results(results[target] for target in targets if target in results)

    logging.getLogger("shortblock").info(f"simulating on {workers.describe()}")
    try:
        with Recorder(output) as recorder:
            sample(targets, known, workers, keep)
    except KeyboardInterrupt:
        raise Interrupted(in_order()) from None
    return in_order()
