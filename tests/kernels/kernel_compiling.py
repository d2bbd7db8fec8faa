"""Compiles each kernel for an H100, with the arguments that its own wrapper launches it with. Needs no GPU."""

import pkgutil

import pytest
import torch
import triton
from kernel_cases import CASES, TOLERANCES, maker
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from pellucid.toolkit.kernels import effects

TYPES = {torch.float32: "*fp32", torch.float16: "*fp16", torch.bfloat16: "*bf16", torch.int64: "*i64"}
LARGE = {
    "swish": (1, 2, 128, 128),
    "mixture": (32, 128),
    "step": (2, 9, 32),
    "points": (5, 1031),
    "accumulate": (9, 15, 300),
}


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("kernel", "arguments", "shapes"), CASES, ids=LARGE)
def test_it_compiles_for_sm_90a(kernel, arguments, shapes, dtype, monkeypatch):
    binaries = []

    def compile_instead(function, *values, grid, warmup, num_warps=4, **keywords):
        named = dict(zip(function.arg_names, values, strict=False)) | keywords
        # As at a real launch, a size of 1 becomes a constant.
        fixed = {p.name for p in function.params if p.is_constexpr} | {
            n for n, v in named.items() if type(v) is int and v == 1
        }
        signature = {
            n: "constexpr" if n in fixed else TYPES.get(getattr(named[n], "dtype", None), "i32")
            for n in function.arg_names
        }
        source = ASTSource(function, signature, {name: named[name] for name in fixed})
        binaries.append(triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": num_warps}).asm)

    monkeypatch.setattr(triton.JITFunction, "run", compile_instead)
    for shape in [LARGE[arguments.__name__], *(shapes[:2] if dtype is torch.float32 else [])]:
        effects(pkgutil.resolve_name(kernel.path), arguments(maker(dtype, False), shape))
    assert binaries and all(".target sm_90a" in binary["ptx"] and binary["cubin"] for binary in binaries)
    assert not any("tt.dot" in binary["ttir"] or "tf32" in binary["ptx"] for binary in binaries)
