"""An independent float64 reading of the formulas, and the awkward inputs that both kernels must get right."""

import numpy as np
import torch
from scipy import special

TOLERANCE = 2e-5


def reference(values, activation=None):
    """The six fields of a Summary of a classes-first tensor."""
    ranked = p = values.double().cpu().numpy()
    if activation == "sigmoid":
        ranked, p = np.concatenate([0 * np.isnan(p), p]), special.expit(np.concatenate([-p, p]))
    elif activation == "softmax":
        p = special.softmax(p, axis=0)
    order = np.argsort(-ranked, axis=0, kind="stable")
    total = p.sum(0)
    p = p / np.where(total > 0, total, 1)
    top, second = np.take_along_axis(p, order[:2], 0)
    mcc = np.where(total > 0, 1 - second / (len(p) * np.where(total > 0, top, 1) ** 2), -np.inf)
    return order[0], mcc, special.entr(p).sum(0), order[1], top, second


def assert_matches(fields, values, activation=None, tolerance=TOLERANCE):
    assert len(fields) in (3, 6)
    for got, expected in zip(fields, reference(values, activation), strict=False):
        got = got.cpu().numpy() if isinstance(got, torch.Tensor) else got
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


def logits(*shape, seed=0):
    """From nearly uniform voxels to nearly one-hot ones."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator) * torch.rand(shape[1:], generator=generator) ** 2 * 12


def awkward_cases():
    """(name, classes-first tensor, activation)"""
    for classes in (2, 5, 6, 25, 118, 200):
        yield f"{classes} classes", logits(classes, 3, 37).softmax(0), None
        yield f"{classes} logits", logits(classes, 45) + 50, "softmax"
        yield f"{classes} channels last", logits(classes, 35).softmax(0).T.contiguous().T, None
    for dtype in (torch.float16, torch.bfloat16):
        yield str(dtype), logits(5, 70).softmax(0).to(dtype), None
        yield f"{dtype} logits", logits(9, 70).to(dtype).T.contiguous().T, "softmax"
    volume = logits(7, 4, 9, 40).softmax(0)
    yield "0..255", (volume * 255).round().to(torch.uint8), None
    yield "scaled to 65535", volume[:, 0] * 65535, None
    yield "scaled down", volume[:, 0] * 1e-3, None
    yield "several whole tiles", logits(7, 2064).softmax(0), None
    yield "cropped and strided", volume[:, 1:3, 1::3, 3:37:2], None
    yield "permuted", volume.permute(0, 3, 1, 2), None
    yield "batch first", logits(4, 3, 20).softmax(1).movedim(1, 0), None
    yield "broadcast", volume[:, :1, :1].expand(7, 2, 3, 40), None
    yield "one voxel", volume[:, 0, 0, 0], None
    ties = torch.cartesian_prod(*[torch.tensor([0.0, 0.25, 0.5])] * 4).T
    yield "ties and zeros", ties.contiguous(), None
    yield "ties and zeros, channels last", torch.cat([ties, ties, ties]).T.contiguous().T, None
    yield "uniform", torch.linspace(0.001, 255, 40).repeat(200, 1), None
    yield "rising", torch.linspace(1, 1.01, 60)[:, None].repeat(1, 17), None
    masked = torch.tensor([[-torch.inf, 0, 1e4, 3], [-torch.inf, -torch.inf, -1e4, 3], [2, 1, 0, -torch.inf]])
    yield "masked logits", masked, "softmax"
    yield "sigmoid", torch.tensor([[-torch.inf, -200, -17, -1, 0, 0.3, 9, 200, torch.inf]]), "sigmoid"


def invalid_cases():
    """One bad value in an otherwise good tensor: in the first class or a later one, and in either layout."""
    for activation, values in ((None, (-1e-3, torch.nan, torch.inf)), ("softmax", (torch.nan, torch.inf))):
        for value in values:
            for index in (0, 8):
                tensor = logits(9, 35).softmax(0)
                tensor[index, 34] = value
                yield tensor, activation
            yield tensor.T.contiguous().T, activation
    yield torch.full((3, 4), -torch.inf), "softmax"
    yield torch.tensor([[0.0, torch.nan]]), "sigmoid"
    yield torch.tensor([[0.5, torch.nan], [0.5, 0.5]], dtype=torch.float16), None
    yield torch.tensor([[-0.5, 0.5], [0.5, 0.5]], dtype=torch.float16), None
