"""A modem's graphs as ONNX files, each checked in onnxruntime before it is kept."""

from pathlib import Path

import torch

from shortblock.core.errors import InputError, import_extra
from shortblock.export.graphs import CHECKED_BLOCKS, Graph, Graphs
from shortblock.io.atomic import replacing

NEEDS = "onnxruntime"


def paths_for(path: Path) -> list[Path]:
    return [path.with_suffix(f".{part}.onnx") for part in ("encoder", "receiver")]


def write(graphs: Graphs, paths: list[Path]) -> list[str]:
    """Write both graphs, or neither. Return the signature of each."""
    both = graphs.encoder, graphs.receiver
    with replacing(paths[0]) as first, replacing(paths[1]) as second:
        for draft, graph in zip((first, second), both, strict=True):
            draft.write_bytes(_checked(graph, graphs.about))
    return [_signature(graph) for graph in both]


def _checked(graph: Graph, about: dict[str, str]) -> bytes:
    from onnxscript import ir

    onnxruntime = import_extra(NEEDS, "onnx")
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    graph.model.metadata_props.update(about)
    stored: bytes = ir.to_proto(graph.model).SerializeToString()
    for batch in (1, 2, 5, CHECKED_BLOCKS):
        try:
            if batch == 1:
                session = onnxruntime.InferenceSession(stored, options, ["CPUExecutionProvider"])
            feed = {name: value[-batch:].numpy() for name, value in graph.inputs.items()}
            found = torch.from_numpy(session.run(None, feed)[0])
            graph.check(found.view(batch, *graph.expected.shape[1:]))
        except Exception as error:
            raise InputError(
                f"the graph of {graph.source} is wrong in onnxruntime at a batch of {batch} "
                f"({' '.join(str(error).split())[:200]}): use no len() or Python loop "
                "over the batch"
            ) from error
    return stored


def _signature(graph: Graph) -> str:
    def port(name: str, example: torch.Tensor) -> str:
        return f"{name} [{', '.join(['batch', *map(str, example.shape[1:])])}]"

    inputs = ", ".join(map(port, graph.inputs, graph.inputs.values()))
    return f"{inputs} → {port(graph.output, graph.expected)}"
