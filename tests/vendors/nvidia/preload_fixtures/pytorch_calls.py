"""Products as PyTorch makes them, each checked against the same in fp64 on the CPU."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.nn.functional import linear

WEIGHT = (2048, 4096)


def check(function, *shapes, dtype=torch.bfloat16, tolerance=0.01, graphed=False):
    generator = torch.Generator().manual_seed(0)
    operands = [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]
    exact = function(*(each.double() for each in operands))
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        on_device = [each.cuda() for each in operands]
        if graphed:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
                output = function(*on_device)
            graph.replay()
        else:
            output = function(*on_device)
        error = (output.cpu() - exact).norm() / exact.norm()
    assert error < tolerance, (function, shapes, dtype, error)


def check_scaled(x_block, weight_block, **options):
    """One scale covers a block of so many rows and columns."""
    torch.manual_seed(0)
    operands, scales, exact = [], [], []
    for shape, (rows, columns) in (((32, WEIGHT[1]), x_block), (WEIGHT, weight_block)):
        operands.append(torch.randn(shape).to(torch.float8_e4m3fn))
        scale = torch.rand(shape[0] // rows, shape[1] // columns) + 0.5
        exact.append(operands[-1].double() * scale.repeat_interleave(rows, 0).repeat_interleave(columns, 1))
        scales.append(scale.cuda().t().contiguous().t() if (rows, columns) == (1, 128) else scale.cuda())
    x, weight = (each.cuda() for each in operands)
    output = torch._scaled_mm(x, weight.t(), scales[0], scales[1].t(), out_dtype=torch.bfloat16, **options)
    error = (output.cpu() - linear(*exact)).norm() / linear(*exact).norm()
    assert error < 0.02, (x_block, weight_block, options, error)


def attributes():
    row, settings = (1, WEIGHT[1]), torch.backends.cuda.matmul
    for fast in (False, True):
        check_scaled((32, WEIGHT[1]), WEIGHT, use_fast_accum=fast)
        check_scaled(row, row, use_fast_accum=fast)
    check_scaled((1, 128), (128, 128))
    check_scaled((1, 128), (1, 128))
    settings.allow_bf16_reduced_precision_reduction, settings.allow_fp16_accumulation = False, True
    for bias in ((), (WEIGHT[:1],)):
        check(linear, (16, 4096), WEIGHT, *bias)
        check(linear, (16, 4096), WEIGHT, *bias, dtype=torch.float16, tolerance=0.03)
    torch._C._set_sm_carveout_experimental(32)
    check_scaled((32, WEIGHT[1]), WEIGHT)


def plain():
    for tokens in (1, 12, 16, 20, 48):
        check(linear, (tokens, 4096), WEIGHT)
    check(linear, (16, 4096), WEIGHT, WEIGHT[:1])
    check(linear, (32, 4096), WEIGHT, graphed=True)
    check(lambda c, a, b: c.clone().addmm_(a, b, beta=0.5, alpha=2), (64, 256), (64, 512), (512, 256))
    check(torch.bmm, (6, 64, 512), (6, 512, 128), dtype=torch.float16)
    for function, batch in ((torch.mm, ()), (torch.bmm, (3,))):
        check(function, (*batch, 64, 512), (*batch, 512, 256), dtype=torch.float64, tolerance=1e-12)
        for tf32 in (False, True):
            torch.backends.cuda.matmul.allow_tf32 = tf32
            check(
                function,
                (*batch, 64, 512),
                (*batch, 512, 256),
                dtype=torch.float32,
                tolerance=2e-3 if tf32 else 1e-5,
            )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: check(linear, (16, 4096), WEIGHT), range(8)))


def by_hgemm(a, b):
    """PyTorch never calls it itself. On the CPU this is the reference."""
    if not a.is_cuda:
        return a @ b
    (*batch, n, k), m = a.shape, b.shape[-1]
    output, scalars = a.new_empty(*batch, n, m), torch.tensor([1, 0], dtype=torch.float16)
    handle, alpha, beta = map(
        ctypes.c_void_p, (torch.cuda.current_blas_handle(), *(each.data_ptr() for each in scalars))
    )
    first, second, result = (
        [ctypes.c_void_p(each.data_ptr()), each.stride(-2), *[ctypes.c_int64(each.stride(0))] * len(batch)]
        for each in (b, a, output)
    )
    function = ctypes.CDLL(None)["cublasHgemm" + "StridedBatched" * len(batch)]
    assert not function(handle, False, False, m, n, k, alpha, *first, *second, beta, *result, *batch)
    return output


def half():
    for batch in ((), (3,)):
        check(by_hgemm, (*batch, 24, 1024), (*batch, 1024, 512), dtype=torch.float16)


if __name__ == "__main__":
    {"plain": plain, "attributes": attributes, "half": half}[sys.argv[1]]()
