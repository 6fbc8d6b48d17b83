"""The planner and the code generator agree on the multiply instructions of every kind of processor."""

import platform
from importlib import import_module

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from pydarknet.engine.cpu.jit import processor
from pydarknet.engine.cpu.jit.datatypes import FLOAT32, UINT8
from pydarknet.engine.cpu.jit.instructions import INSTRUCTIONS
from pydarknet.engine.cpu.jit.intrinsics import dots
from pydarknet.engine.cpu.plan.target import host_target

AVX2 = "avx avx2"
AVX512 = f"{AVX2} avx512f avx512vl avx512bw"
# Each entry is a machine type, its features, and the integer instructions that the planner must choose.
PROCESSORS = {
    "sse2": ("x86_64", "sse2", []),
    "avx": ("x86_64", "avx", []),
    "avx2": ("x86_64", AVX2, ["vpmaddwd"]),
    "zen2": ("x86_64", f"{AVX2} sse4a", ["paired vpmaddwd"]),
    "zen3": ("x86_64", f"{AVX2} sse4a vaes", ["vpmaddwd"]),
    "avx-vnni": ("x86_64", f"{AVX2} avxvnni", ["vex vpdpwssd", "vex vpdpbusd"]),
    "avx512": ("x86_64", AVX512, ["vpmaddwd"]),
    "avx512-vnni": ("x86_64", f"{AVX512} avx512vnni", ["vpdpwssd", "vpdpbusd"]),
    "both-vnni": ("x86_64", f"{AVX512} avx512vnni avxvnni", ["vpdpwssd", "vpdpbusd"]),
    "neon": ("aarch64", "neon", []),
    "neon-dotprod": ("aarch64", "neon dotprod", ["sdot"]),
}


def simulate(monkeypatch, name):
    """Return the planner's target on another processor."""
    machine, features, _ = PROCESSORS[name]
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(processor, "_features", lambda: ",".join(f"+{feature}" for feature in features.split()))
    return host_target()


def emitted_calls(data_type, lanes):
    """Return the calls in the LLVM code of one step of a product."""
    words = ir.VectorType(ir.FloatType(), lanes)
    total = ir.VectorType(ir.IntType(32), lanes) if data_type.is_integer else words
    function = ir.Function(ir.Module(), ir.FunctionType(total, [total, words, words]), "step")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(dots.add_dots(builder, data_type, *function.args))
    llvm.parse_assembly(str(function.module)).verify()
    return [str(line) for line in builder.block.instructions if isinstance(line, ir.CallInstr)]


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_planned_instruction_is_the_one_that_is_emitted(name, monkeypatch):
    target = simulate(monkeypatch, name)
    assert [instruction.name for instruction in target.instructions] == ["fmuladd", *PROCESSORS[name][2]]
    widths = {panel.lanes for filters in range(1, 100) for panel in target.panels(target.padded(filters))}
    for instruction in target.instructions:
        for lanes in widths:
            [call] = emitted_calls(instruction.data_type, lanes)
            assert instruction.name.split()[-1] in call
            assert ("{vex}" in call) == instruction.name.startswith("vex ")


def test_every_instruction_is_planned_on_some_processor(monkeypatch):
    planned = {instruction for name in PROCESSORS for instruction in simulate(monkeypatch, name).instructions}
    assert planned == set(INSTRUCTIONS)


def test_a_missing_instruction_is_emulated(monkeypatch):
    simulate(monkeypatch, "avx2")
    assert ["emulated" in call for kind in (FLOAT32, UINT8) for call in emitted_calls(kind, 8)] == [False, True]


@pytest.mark.parametrize("is_present", [False, True])
def test_dotprod_is_read_from_numpy(is_present, monkeypatch):
    monkeypatch.setattr(import_module("numpy._core._multiarray_umath"), "__cpu_features__", {"ASIMDDP": is_present})
    monkeypatch.setattr(llvm, "get_host_cpu_features", llvm.FeatureMap)
    monkeypatch.setattr(processor, "_features", processor._features.__wrapped__)  # bypass the cache
    assert processor.has("dotprod") == is_present
