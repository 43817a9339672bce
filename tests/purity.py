"""Counting what makes a GPU wait: reads back to the host, and tensors built from Python data."""

import traceback

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# Each gives a Python value, or a shape that depends on the data.
_READS = {
    aten._local_scalar_dense,
    aten.equal,
    aten.allclose,
    aten.is_nonzero,
    aten.nonzero,
    aten.masked_select,
    aten.bincount,
    aten._unique2,
    aten.unique_dim,
}
_MASKED = {aten.index, aten.index_put, aten.index_put_}
_COPIES_OUT = {torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.cpu}
_COPIES_IN = {torch.tensor, torch.as_tensor, torch.from_numpy, torch.Tensor.new_tensor}


class HostTraffic:
    """In its `with` block, `reads` and `builds` gain the source line of each such call."""

    def __enter__(self):
        self.reads, self.builds = [], []
        self._modes = _Operators(self), _Functions(self)
        for mode in self._modes:
            mode.__enter__()
        return self

    def __exit__(self, *details):
        for mode in reversed(self._modes):
            mode.__exit__(*details)


def _caller():
    ours = [frame for frame in traceback.extract_stack() if "/shortblock/" in frame.filename]
    return f"{ours[-1].filename}:{ours[-1].lineno}" if ours else "outside shortblock"


class _Operators(TorchDispatchMode):
    def __init__(self, traffic):
        super().__init__()
        self.traffic = traffic

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kind = operator.overloadpacket
        masked = kind in _MASKED and any(i is not None and i.dtype == torch.bool for i in args[1])
        if kind in _READS or masked:
            self.traffic.reads.append(_caller())
        return operator(*args, **kwargs or {})


class _Functions(TorchFunctionMode):
    def __init__(self, traffic):
        super().__init__()
        self.traffic = traffic

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in _COPIES_OUT:
            self.traffic.reads.append(_caller())
        elif function in _COPIES_IN and not isinstance(args[-1], torch.Tensor):
            self.traffic.builds.append(_caller())
        return function(*args, **kwargs or {})
