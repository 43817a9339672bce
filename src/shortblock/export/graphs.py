"""A modem's encoder and receiver as ONNX graphs, from which its ONNX and C files are written."""

import copy
import io
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from shortblock.core.channel import Level
from shortblock.core.csi import COMPLEX_FIELDS, CSI
from shortblock.core.errors import InputError, import_extra
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import private_global_seed
from shortblock.export.real_arithmetic import RealArithmetic
from shortblock.links.transmission import channel_for
from shortblock.modems.checks import check_modem, evaluating, probe

if TYPE_CHECKING:
    from onnxscript import ir

OPSET = 18
CHECKED_BLOCKS = 37
_TRACED_BATCH = 5
_TOLERANCE = 0.02  # of an output's typical size; rounding stays far below, a wrong graph far above


@dataclass(frozen=True, eq=False)
class Graph:
    """One traced method, with blocks on which to check whatever is made from it."""

    model: "ir.Model"
    source: str
    """The method's name, for messages."""
    inputs: dict[str, Tensor]
    """The inputs that it reads, in order, as real tensors `[CHECKED_BLOCKS, ...]`."""
    output: str
    expected: Tensor
    """What the modem makes of those inputs."""
    scatter: float
    """How far two calls differ. An encoder that samples can be checked only to within that."""

    def check(self, found: Tensor) -> None:
        """Raise an `AssertionError` unless `found` is the output for the last of the blocks."""
        allowed = _TOLERANCE * float(self.expected.abs().median()) + self.scatter + 1e-5
        expected = self.expected[-len(found) :]
        torch.testing.assert_close(found, expected, rtol=_TOLERANCE, atol=allowed)


class Graphs(NamedTuple):
    encoder: Graph
    receiver: Graph
    about: dict[str, str]
    """The modem and the link that they are for."""


class _RealPorts(nn.Module):
    """A modem with real inputs and output: its encoder if given `bits`, else its receiver."""

    def __init__(self, modem: Modem) -> None:
        super().__init__()
        self.modem = modem

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        # Outside the trace the modem runs untouched, as the reference for its graph.
        with RealArithmetic() if torch.compiler.is_exporting() else nullcontext():
            return self._encode(inputs["bits"]) if "bits" in inputs else self._decode(inputs)

    def _encode(self, bits: Tensor) -> Tensor:
        return torch.view_as_real(self.modem.encode(bits).resolve_conj())

    def _decode(self, inputs: dict[str, Tensor]) -> Tensor:
        fields = {
            name: torch.view_as_complex(value) if name in ("y", *COMPLEX_FIELDS) else value
            for name, value in inputs.items()
        }
        llr: Tensor = self.modem.decode(fields.pop("y"), CSI(**fields))
        return llr


def graphs_of(modem: Modem, link: Link, imperfect_csi: bool) -> Graphs:
    """Trace `modem` for a resolved `link`."""
    if not modem.gpu_pays:
        raise InputError(
            f"the {modem.receiver_name} decoder of {modem.name} is compiled code, not a graph: "
            "export a table (.mat, .npz or .csv), or up to k=16 export MODEM:exact"
        )
    if link.coherence:
        raise InputError(
            "the frame receiver has no graph: give --coherence 0 for the receiver of one block"
        )
    if imperfect_csi and link.csi == "none":
        raise InputError("imperfect CSI needs a fading channel and a --csi level above none")
    for package in ("onnx", "onnxscript"):
        import_extra(package, "onnx")
    modem = modem if modem.device.type == "cpu" else copy.deepcopy(modem).cpu()
    channel = channel_for(link)
    check_modem(modem, channel)
    # A middling link, where LLRs are neither all zero nor all at their limit.
    level = Level(8.0, -5.0 if link.has_loop else None, 1.0 if imperfect_csi else math.inf)
    about = {"modem": modem.name, "receiver": modem.receiver_name, "k": modem.k, "n": modem.n}
    with evaluating(modem), private_global_seed("export"):
        bits, (y, csi, _) = probe(modem, channel, level, CHECKED_BLOCKS)
        received = {name: _real(value) for name, value in {"y": y, **csi.known()}.items()}
        return Graphs(
            _traced(_RealPorts(modem), {"bits": bits}, "x", f"{modem.name}.encode"),
            _traced(_RealPorts(modem), received, "llr", f"{modem.name}.decode"),
            {key: str(at) for key, at in (about | link.as_data()).items() if at is not None},
        )


def _real(value: Tensor) -> Tensor:
    return (torch.view_as_real(value) if value.is_complex() else value).contiguous()


def _traced(module: nn.Module, inputs: dict[str, Tensor], output: str, source: str) -> Graph:
    example = {name: value[:_TRACED_BATCH].clone() for name, value in inputs.items()}
    try:
        with quietly():
            program = torch.onnx.export(
                module.eval(),
                kwargs={"inputs": example},
                input_names=list(inputs),
                output_names=[output],
                dynamic_shapes={"inputs": {name: {0: "batch"} for name in inputs}},
                opset_version=OPSET,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
            assert program is not None
            model = _tidied(program.model)
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = str(cause).strip().split("\n")[0][:300].rstrip(":")
        raise InputError(
            f"torch cannot export {source} ({type(cause).__name__}: {reason}): write it with real "
            "tensors, and with no branch or loop that depends on the data or the batch size"
        ) from error
    expected = module(inputs)
    scatter = 3 * float((module(inputs) - expected).abs().max())
    read = {str(port.name): inputs[str(port.name)] for port in model.graph.inputs}
    return Graph(model, source, read, output, expected, scatter)


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter warns and logs about its own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _tidied(model: "ir.Model") -> "ir.Model":
    from onnxscript import ir, optimizer

    # Not the exporter's whole optimiser: it takes x + 1e-12 for x, and so divides by zero.
    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(model)
    ir.passes.common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    ir.passes.common.DeduplicateInitializersPass()(model)
    # The graph asks only for the CSI that it reads.
    first, *others = model.graph.inputs
    for value in others:
        for node in value.consumers():
            if node.op_type == "Shape" and node.attributes.get_int("end") == 1:
                node.replace_input_with(0, first)  # it wants only the batch size
        if not value.uses():
            model.graph.inputs.remove(value)
    # Notes on the nodes hold stack traces, with the paths of this machine.
    ir.passes.common.ClearMetadataAndDocStringPass()(model)
    return model
