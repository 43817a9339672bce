"""One graph as a C99 function for one block. emx-onnx-cgen writes the code, and this tidies it."""

import math
import re
from typing import NamedTuple

import numpy as np
from emx_onnx_cgen.compiler import Compiler, CompilerOptions
from onnxscript import ir, optimizer

from shortblock.core.errors import InputError
from shortblock.export.graphs import Graph, quietly

MAX_CONSTANTS = 2**21
MAX_STACK = 2**20


class Function(NamedTuple):
    prototype: str
    source: str
    stack: int
    """About how many bytes of stack it takes."""


def function_of(graph: Graph, name: str) -> Function:
    """`graph`, which is changed, as the function `name`. All else in its source is static."""
    model, ports = graph.model, [*graph.inputs, graph.output]
    with quietly():
        _for_one_block(model)
    stack = _checked_size(graph)
    for node in list(model.graph):
        _put_weights_right(node)
    optimizer.remove_unused_nodes(model)
    _number_the_names(model)
    # Thresholds of 0 keep every temporary on the stack, and every weight in the source.
    options = CompilerOptions(
        model_name="graph", large_temp_threshold_bytes=0, large_weight_threshold=0
    )
    try:
        generated = Compiler(options).compile(ir.to_proto(model))
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{graph.source} cannot be written in C ({reason}): use .onnx") from error

    parameters = [f"const float *{port}" for port in graph.inputs] + [f"float *{graph.output}"]
    prototype = f"void {name}({', '.join(parameters)})"
    call = f"{name}_graph({', '.join(f'(void *){port}' for port in ports)});"
    lines = [call]
    if "bits" in graph.inputs:  # which index tables, so that any other value could read past them
        k = graph.inputs["bits"].shape[1]
        lines[:0] = [
            f"float rounded[{k}];",
            f"for (int i = 0; i < {k}; ++i) rounded[i] = bits[i] > 0.5f;",
            "bits = rounded;",
        ]
    body = "".join(f"    {line}\n" for line in lines)
    return Function(prototype, f"{_private(generated, name)}\n{prototype} {{\n{body}}}\n", stack)


def _for_one_block(model: ir.Model) -> None:
    """Fix the batch at 1, so that every shape is known, and work out all that is constant."""
    for node in model.graph:
        for value in node.outputs:
            value.shape = value.shape if value.is_graph_output() else None
    for port in (*model.graph.inputs, *model.graph.outputs):
        assert port.shape is not None
        port.shape = ir.Shape([1, *port.shape[1:]])
    optimizer.fold_constants(
        model, onnx_shape_inference=True, input_size_limit=2**26, output_size_limit=2**26
    )
    optimizer.remove_unused_nodes(model)
    ir.passes.common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)


def _checked_size(graph: Graph) -> int:
    def size(value: ir.Value) -> int:
        return math.prod(at for at in value.shape or () if isinstance(at, int))

    nodes = graph.model.graph
    constants = sum(map(size, nodes.initializers.values()))
    values = [value for node in nodes for value in node.outputs]
    stack = sum(max(4 * size(value), 16) for value in values)
    if constants > MAX_CONSTANTS or stack > MAX_STACK:
        raise InputError(
            f"in C, {graph.source} would take {constants:,} constants and {stack >> 10:,} KiB of "
            f"stack, and the limits are {MAX_CONSTANTS:,} and {MAX_STACK >> 10:,}: pick a smaller "
            "code or a baseline's MODEM:hard, or use .onnx"
        )
    return stack


def _put_weights_right(node: ir.Node) -> None:
    """W·x → (xᵀ·Wᵀ)ᵀ for a constant W. Its sums then lie side by side, where C vectorises them."""
    if node.op_type != "MatMul" or node.graph is None:
        return
    weights, vector = node.inputs
    if not weights or not vector or weights.const_value is None or vector.shape is None:
        return
    if len(weights.const_value.shape) != 2 or len(vector.shape) != 2:
        return
    turned = ir.tensor(np.ascontiguousarray(weights.const_value.numpy().T))
    name = f"{node.outputs[0].name}_weights"
    right = ir.Value(
        name=name, shape=ir.Shape(turned.numpy().shape), type=weights.type, const_value=turned
    )
    node.graph.register_initializer(right)
    row = ir.node("Transpose", [vector])
    product = ir.node("MatMul", [*row.outputs, right])
    column = ir.node("Transpose", product.outputs)
    ir.convenience.replace_nodes_and_values(
        node.graph, node, [node], [row, product, column], node.outputs, column.outputs
    )


def _number_the_names(model: ir.Model) -> None:
    """Names become identifiers and comments, and some come from a user's network."""
    graph = model.graph
    graph.name = None
    for index, value in enumerate(list(graph.initializers.values())):
        value.name = f"constant{index}"
    for index, node in enumerate(graph):
        node.name = node.op_type
        for place, value in enumerate(node.outputs):
            value.name = value.name if value.is_graph_output() else f"value{index}_{place}"


def _private(source: str, prefix: str) -> str:
    """`source` with no comments, and with every name static and starting with `prefix`."""
    for pattern, replacement in (
        (r"(?s)/\*.*?\*/\n", ""),
        (r"(?m)^extern const .*\n", ""),
        (r"(?s)_Bool graph_load\(.*?\n}\n", ""),
        (r"(?m)^(const |void graph\()", r"static \1"),
        # C99 does not add const to a pointer to an array by itself.
        (r"(?<=[( ])(tmp\d+_\w+)(?=[,)])", r"(void *)\1"),
        (r"\b(weight\d+_|node\d+_|ref_scalar_|graph\()", rf"{prefix}_\1"),
        (r"\n{3,}", "\n\n"),
    ):
        source = re.sub(pattern, replacement, source)
    return source
