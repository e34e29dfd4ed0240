"""Compiled code equals torch, over random shapes, layouts and operations."""

import math
import random
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from a3c.compute.function import AT_ONCE, Compiler
from a3c.compute.trees import leaves

LENGTHS = 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 64, 70
SPECIAL = [0.0, -0.0, 1.0, -1.0, 1e-42, 1e-30, 1e-7, -1e-4, 0.3, 30.0, -30.0, 88.5, -88.5, 100.0]
SPECIAL += [-1e9, 3e38, -3e38, math.inf, -math.inf, math.nan]


def compiled(function, *args):
    """The results of the machine code. The first call only records."""
    compiler = Compiler(AT_ONCE)
    wrapped = partial(compiler.call, function)
    for _ in range(5):
        torch.manual_seed(0)
        results = wrapped(*args)
    assert compiler.failures == [], compiler.failures
    return results


def assert_like_torch(function, *args, rtol=1e-4, atol=1e-5):
    ours = compiled(function, *args)
    torch.manual_seed(0)
    for x, y in zip(leaves(ours), leaves(function(*args)), strict=True):
        scale = (
            y[y.isfinite()].abs().max().item()
            if atol and y.isfinite().any() and y.is_floating_point()
            else 0
        )
        torch.testing.assert_close(
            x, y, rtol=rtol, atol=atol * max(scale, 1) + 1e-37, equal_nan=True
        )


def with_gradients(function):
    def both(*args):
        args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
        y = function(*args)
        weights = torch.arange(y.numel()).view(y.shape).sin()
        wanted = [x for x in args if x.requires_grad]
        return y.detach(), torch.autograd.grad((y * weights).sum(), wanted, materialize_grads=True)

    return both


def picks(x, count=1):
    """Indices into the last axis that depend on the values."""
    return (x.detach()[..., :count].abs() * 1000).long().clamp(max=x.shape[-1] - 1)


# Each maps two tensors of one shape, with three axes, to a tensor.
OPERATIONS = {
    "arithmetic": lambda a, b: (a - 2 * b) * a / (1 + b.square()) + (3 - a).abs() - a.pow(3),
    "in place": lambda a, b: (a * 1).add_(b, alpha=2).mul_(3).addcmul_(a, b, value=0.5).relu_(),
    "roots": lambda a, b: (a.abs() + 1).sqrt() + (b.abs() + 1).rsqrt() + (a.abs() + 1) ** 1.3,
    "exp and log": lambda a, b: a.exp() + b.expm1() + (a.abs() + 0.1).log() + b.abs().log1p(),
    "activations": lambda a, b: a.tanh() * b.sigmoid() + F.softplus(-2 * a) + F.leaky_relu(b),
    "rewritten by torch": lambda a, b: F.gelu(a) + F.silu(b) + F.elu(a) + F.logsigmoid(b),
    "clamps": lambda a, b: a.clamp(-0.5, 0.7) + torch.min(a, b) + a.clamp(max=b.detach() + 0.1),
    "masks": lambda a, b: torch.where((a > 0) & ~(b > a), a, -1.0) + b.masked_fill(a < 0, 2),
    "casts": lambda a, b: (a.double() * b).float() + (3 * a).long() * (b > 0) + (a > 0).float(),
    "broadcasts": lambda a, b: a[:, :1] * b[:1] + a[:1, :, :1] - b[0, 0, 0],
    "sums": lambda a, b: a.sum(0) + b.mean((0, 2))[:, None] + a.sum() + b.sum(2, True)[0],
    "extremes": lambda a, b: a.amax(1) + b.amin(1) + a.max(1).values + b.argmax(1) + a.min(),
    "counts": lambda a, b: a.sum(1) * (b > 0).sum(1) + (a > 1).any(1) + (b > -1).all(1),
    "moments": lambda a, b: a.var(1, correction=0) + b.norm(dim=1) + (a + b).var(correction=0),
    "softmax": lambda a, b: a.softmax(2) + b.log_softmax(1) + a.logsumexp(0) + b.cumsum(2),
    "layer norm": lambda a, b: F.layer_norm(a, a.shape[2:], b[0, 0], b[-1, -1], eps=0.1),
    "products": lambda a, b: (
        a[0] @ b[0].T @ b[-1] + a[0] @ (a[-1].T @ b[0]) + a[0] @ b[0, 0, :, None]
    ),
    "batched products": lambda a, b: a @ b.mT @ b,
    "linear": lambda a, b: F.linear(a, b[0], b[0, :, 0]),
    "joins": lambda a, b: torch.cat([a, b[:, ::2], a[:, -1:]], 1) + torch.stack([a, b], -1).sum(),
    "padding": lambda a, b: F.pad(a, (1, 2, 0, 1), value=3) * F.pad(b, (3, 0, 1, 0)),
    "splits": lambda a, b: sum(x.sum() * n for n, x in enumerate(a.chunk(2, 2))) + b.unbind(1)[-1],
    "flips": lambda a, b: a.flip(0, 2) + b.flip(1),
    "transposes": lambda a, b: a[0].T.contiguous() + b.permute(2, 1, 0).reshape(-1)[0],
    "gather": lambda a, b: a.gather(2, picks(b, 2)) + a.index_select(2, picks(b)[:, 0, 0]).sum(),
    "indexing": lambda a, b: b[:, :, -picks(a)[:, 0, 0]],
    "embedding": lambda a, b: F.embedding(picks(a)[..., 0], b[0].T),
    "losses": lambda a, b: F.smooth_l1_loss(a, b) + F.mse_loss(a, b) + F.huber_loss(a, b),
    "noise": lambda a, b: a * torch.randn_like(a) + b * torch.empty_like(b).exponential_().log_(),
}
JUMPY = "casts", "gather", "indexing", "embedding"  # rounding in their inputs could change them


def random_tensor(shape, chance):
    """As a function of a contiguous tensor, which gives it any order of axes, and gaps."""
    order, gap = chance.sample(range(3), 3), chance.choice([1, 1, 2])
    stored = torch.randn(*(shape[axis] for axis in order), gap)
    return stored, lambda x: x[..., 0].permute(*map(order.index, range(3)))


def assert_on_random_tensors(operations, seed):
    chance = random.Random(seed)
    torch.manual_seed(chance.getrandbits(32))
    shape = chance.choice(LENGTHS[:5]), chance.choice(LENGTHS), chance.choice(LENGTHS)
    (a, view_a), (b, view_b) = (random_tensor(shape, chance) for _ in range(2))

    def function(a, b):
        a, b = view_a(a), view_b(b)
        for operation in operations[:-1]:
            y = operation(a, b)
            a, b = b, y.tanh() if y.shape == a.shape else a + y.mean().tanh()
        return operations[-1](a, b)

    assert_like_torch(with_gradients(function), a, b)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_and_its_gradient(name, cpu, request):
    assert_on_random_tensors([OPERATIONS[name]], request.node.name)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_chain_of_operations(seed, cpu, request):
    smooth = [x for name, x in OPERATIONS.items() if name not in JUMPY]
    assert_on_random_tensors(random.Random(request.node.name).sample(smooth, 3), request.node.name)


def test_functions_are_accurate_and_keep_nan_and_infinity(cpu):
    def functions(x):
        return [
            *(x.exp(), x.expm1(), x.log(), x.log1p(), x.tanh(), x.sigmoid(), F.softplus(x)),
            *(x.relu(), x.clamp(-1, 1), x.minimum(-x), x.sqrt(), x.sign(), x.nan_to_num()),
            *(x.isfinite(), x * 0, x.view(-1, 2).amax(1), x.view(-1, 2).argmin(1), x.sum()),
        ]

    ordinary = torch.cat([torch.linspace(-86, 88, 4001), torch.logspace(-30, 30, 999)])
    assert_like_torch(functions, torch.cat([torch.tensor(SPECIAL), ordinary]), rtol=1e-6, atol=0)


def test_ties_go_to_the_first_action(cpu):
    scores = torch.tensor([[1.0, 3, 3, 0], [2, 2, 2, 2], [-math.inf, -math.inf, 0, 0]])
    assert compiled(lambda x: x.argmax(1), scores).tolist() == [1, 0, 2]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_an_lstm_through_time(seed, cpu):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    rows, inputs, width = (chance.choice(LENGTHS) for _ in range(3))
    lstm = nn.LSTMCell(inputs, width)

    def gradients(sequence, kept):
        hidden = cell = torch.zeros(rows, width)
        for x, keep in zip(sequence, kept, strict=True):
            hidden, cell = lstm(x, (hidden * keep, cell * keep))
        return torch.autograd.grad(hidden.square().sum(), list(lstm.parameters()))

    assert_like_torch(gradients, torch.randn(5, rows, inputs), torch.rand(5, rows, 1) > 0.2)
