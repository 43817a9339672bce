"""A modem's encoder and receiver as ONNX graphs, each checked in onnxruntime before it is kept."""

import copy
import io
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shortblock.core.csi import COMPLEX_FIELDS, CSI
from shortblock.core.errors import InputError, import_extra
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import private_global_seed
from shortblock.export.real_arithmetic import RealArithmetic
from shortblock.io.atomic import replacing
from shortblock.links.transmission import Level, channel_for
from shortblock.modems.checks import check_modem, evaluating, probe

OPSET = 18
_TRACED_BATCH = 5
_CHECKED_BATCHES = (1, 2, 5, 37)
_TOLERANCE = 0.02  # of an output's typical size; rounding stays far below, a wrong graph far above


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


def write_graphs(
    modem: Modem, link: Link, imperfect_csi: bool, encoder: Path, receiver: Path
) -> dict[Path, str]:
    """Write both graphs for a resolved `link`, or neither. Return the signature of each."""
    for package in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(package, "onnx")
    if imperfect_csi and link.csi == "none":
        raise InputError("imperfect CSI needs a fading channel and a --csi level above none")
    modem = modem if modem.device.type == "cpu" else copy.deepcopy(modem).cpu()
    channel = channel_for(link)
    check_modem(modem, channel)
    # A middling link, where LLRs are neither all zero nor all at their limit.
    level = Level(8.0, -5.0 if link.has_loop else None, 1.0 if imperfect_csi else math.inf)
    about = {"modem": modem.name, "receiver": modem.receiver_name, "k": modem.k, "n": modem.n}
    with evaluating(modem), private_global_seed("export"):
        bits, (y, csi, _) = probe(modem, channel, level, max(_CHECKED_BATCHES))
        received = {name: _real(value) for name, value in {"y": y, **csi.known()}.items()}
        graphs = {
            encoder: _graph(_RealPorts(modem), {"bits": bits}, "x", f"{modem.name}.encode"),
            receiver: _graph(_RealPorts(modem), received, "llr", f"{modem.name}.decode"),
        }
    with replacing(encoder) as first, replacing(receiver) as second:
        for draft, graph in zip((first, second), graphs.values(), strict=True):
            for key, value in (about | link.as_data()).items():
                if value is not None:
                    graph.metadata_props.add(key=key, value=str(value))
            draft.write_bytes(graph.SerializeToString())
    return {path: _signature(graph.graph) for path, graph in graphs.items()}


def _real(value: Tensor) -> Tensor:
    return (torch.view_as_real(value) if value.is_complex() else value).contiguous()


def _graph(module: nn.Module, inputs: dict[str, Tensor], output: str, source: str) -> Any:
    example = {name: value[:_TRACED_BATCH].clone() for name, value in inputs.items()}
    try:
        with _quietly():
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
            graph = _tidied(program.model)
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = str(cause).strip().split("\n")[0][:300].rstrip(":")
        raise InputError(
            f"torch cannot export {source} ({type(cause).__name__}: {reason}): write it with real "
            "tensors, and with no branch or loop that depends on the data or the batch size"
        ) from error
    _verify(graph, module, inputs, source)
    return graph


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns and logs about its own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _tidied(model: Any) -> Any:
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
    return ir.to_proto(model)


def _verify(graph: Any, module: nn.Module, inputs: dict[str, Tensor], source: str) -> None:
    onnxruntime = import_extra("onnxruntime", "onnx")
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    expected = module(inputs)
    # An encoder that samples can be checked only to within its own scatter.
    scatter = 3 * float((module(inputs) - expected).abs().max())
    allowed = _TOLERANCE * float(expected.abs().median()) + scatter + 1e-5
    for batch in _CHECKED_BATCHES:
        try:
            if batch == _CHECKED_BATCHES[0]:
                session = onnxruntime.InferenceSession(
                    graph.SerializeToString(), options, ["CPUExecutionProvider"]
                )
            feed = {port.name: inputs[port.name][-batch:].numpy() for port in graph.graph.input}
            found = torch.from_numpy(session.run(None, feed)[0])
            torch.testing.assert_close(found, expected[-batch:], rtol=_TOLERANCE, atol=allowed)
        except Exception as error:
            raise InputError(
                f"the graph of {source} is wrong in onnxruntime at a batch of {batch} "
                f"({' '.join(str(error).split())[:200]}): use no len() or Python loop "
                "over the batch"
            ) from error


def _signature(graph: Any) -> str:
    def port(value: Any) -> str:
        sizes = (size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim)
        return f"{value.name} [{', '.join(map(str, sizes))}]"

    return f"{', '.join(map(port, graph.input))} → {port(graph.output[0])}"
