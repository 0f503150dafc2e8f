"""A stand-in for a GPU: PyTorch's meta device, which has shapes but no values."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CARD = torch.device("meta")
_COPIES = (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)


class StandInCard(TorchDispatchMode):
    """Fails an operation that mixes devices, and records the shape of all that comes back, which it fills with ones.

    `room` is the number of values that one tensor on the card may hold.
    """

    def __init__(self, room=None):
        super().__init__()
        self.returned, self.operations, self._room = [], set(), room

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        devices = {one.device for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor) and one.ndim}
        assert len(devices) < 2 or function in _COPIES, f"{function} mixes {devices}"
        if args and isinstance(args[0], torch.Tensor) and args[0].is_meta:
            self.operations.add(function.overloadpacket.__name__)
            if function is torch.ops.aten.allclose.default:
                return False
            if function is torch.ops.aten._local_scalar_dense.default:
                return True if args[0].dtype == torch.bool else 0
            if function is torch.ops.aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
                self.returned.append(tuple(args[0].shape))
                ones = torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
                return ones.triu() if ones.shape in ((3, 3), (4, 4)) else ones  # MONAI inverts an affine.
        result = function(*args, **kwargs)
        if self._room and isinstance(result, torch.Tensor) and result.is_meta and result.numel() > self._room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return result
