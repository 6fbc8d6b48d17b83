"""Translates a kernel from PTX, NVIDIA's assembly language, to C. It knows only the instructions that ours use."""

import re

# In these expressions, a, b, c and d are the operands. The most specific key that matches an instruction is used.
EXPRESSIONS = {
    "abs": "a < 0 ? -a : a",
    "add": "a + b",
    "and": "a & b",
    "bfe": "bit_field(a, b, c)",
    "bfi": "b & ~(((1ull << d) - 1) << c) | (a & ((1ull << d) - 1)) << c",
    "copysign": "copysignf(b, a)",
    "cvt": "a",
    "cvt.rmi": "floorf(a)",
    "cvt.rni": "rintf(a)",
    "cvt.rzi": "truncf(a)",
    "cvt.sat": "fminf(fmaxf(a, 0), 1)",
    "cvta": "a",
    "div": "b ? a / b : 0",
    "div.f32": "a / b",
    "ex2": "exp2f(a)",
    "fma": "fmaf(a, b, c)",
    "fma.rm": "fma_rounded_down(a, b, c)",
    "lg2": "log2f(a)",
    "mad.lo": "a * b + c",
    "max": "a > b ? a : b",
    "max.f32": "fmaxf(a, b)",
    "min": "a < b ? a : b",
    "min.f32": "fminf(a, b)",
    "mov": "a",
    "mul": "a * b",
    "mul.hi": "(__int128)a * b >> 8 * sizeof a",
    "mul.wide": "(s64)a * b",
    "neg": "-a",
    "not": "~a",
    "not.pred": "!a",
    "or": "a | b",
    "rcp": "1 / a",
    "rem": "b ? a % b : 0",
    "selp": "c ? a : b",
    "setp.eq": "a == b",
    "setp.equ": "!(a < b || a > b)",
    "setp.ge": "a >= b",
    "setp.geu": "!(a < b)",
    "setp.gt": "a > b",
    "setp.gtu": "!(a <= b)",
    "setp.le": "a <= b",
    "setp.leu": "!(a > b)",
    "setp.lt": "a < b",
    "setp.ltu": "!(a >= b)",
    "setp.nan": "a != a || b != b",
    "setp.ne": "a < b || a > b",
    "setp.neu": "a != b",
    "setp.num": "a == a && b == b",
    "shl": "a << b",
    "shr": "a >> b",
    "sqrt": "sqrtf(a)",
    "sub": "a - b",
    "xor": "a ^ b",
}
PRELUDE = """
#define SHARED_BYTES {shared_bytes}
#define REGISTERS {registers}
#include "runtime.h"
#define bit_field(a, start, count) ((typeof(a))(a << (8 * sizeof a - start - count)) >> (8 * sizeof a - count))
"""


def translate(ptx):
    text = re.sub(r"//.*|\0", "", ptx)
    signature, body = re.search(r"(?s)\.entry[^(]*\((.*?)\).*?\{(.*)\}", text).groups()
    kernel = Kernel([declaration.split()[-1] for declaration in signature.split(",")])
    statements = re.findall(r"\$\w+:|[.@\w][^;]*;", body)
    lines = [kernel.statement(" ".join(statement.rstrip(";").split())) for statement in statements]
    jumps = "".join(f"case {number}: goto barrier{number};" for number in range(1, kernel.barriers + 1))
    prelude = PRELUDE.format(shared_bytes=kernel.shared_bytes, registers=len(kernel.registers))
    start = f"static int resume(u64 *restrict registers, int barrier) {{ switch (barrier) {{ {jumps} }}"
    return "\n".join([prelude, start, *lines, "return FINISHED; }"])


class Kernel:
    def __init__(self, parameters):
        self.parameters = parameters
        self.registers = {}
        self.shared_arrays = {}
        self.shared_bytes = 0
        self.barriers = 0

    def statement(self, text):
        if text.endswith(":"):
            return f"{text[1:]};"
        if text.startswith("."):
            return self.directive(text)
        if guarded := re.fullmatch(r"@(!?)(\S+) (.*)", text):
            negation, predicate, rest = guarded.groups()
            return f"if ({negation}{self.bits(predicate)}) {self.statement(rest)}"
        instruction, _, rest = text.partition(" ")
        operands = re.findall(r"\{[^}]*\}|[^, ]+", rest)
        return f"{{ {self.instruction(instruction.split('.'), operands)} }}"

    def directive(self, text):
        if array := re.fullmatch(r"\.shared \.align (\d+) \.b8 (\S+)\[(\d+)\]", text):
            start = self.shared_bytes + -self.shared_bytes % int(array[1])
            self.shared_arrays[array[2]] = start
            self.shared_bytes = start + int(array[3])
        elif not text.startswith((".reg", ".pragma")):
            raise NotImplementedError(text)
        return ""

    def instruction(self, words, operands):
        kind = words[-1]
        match words:
            case ["ret"]:
                return "return FINISHED;"
            case ["bra", *_]:
                return f"goto {operands[0][1:]};"
            case ["bar" | "barrier", *_]:
                self.barriers += 1
                return f"return {self.barriers}; barrier{self.barriers}:;"
            case ["ld", "param", _]:
                index = self.parameters.index(operands[1].strip("[]"))
                return self.assign(operands[0], kind, f"*({kind} *)parameters[{index}]")
            case ["ld", space, *_]:
                targets = re.findall(r"[^{}, ]+", operands[0])
                loads = (self.assign(target, kind, f"at[{index}]") for index, target in enumerate(targets))
                return self.pointer(space, operands[1], kind, len(targets)) + "".join(loads)
            case ["st", space, *_]:
                sources = re.findall(r"[^{}, ]+", operands[1])
                stores = (f"at[{index}] = {self.value(source, kind)};" for index, source in enumerate(sources))
                return self.pointer(space, operands[0], kind, len(sources)) + "".join(stores)
            case ["atom", space, "add", _]:
                addition = f"{kind} old = *at; *at += {self.value(operands[2], kind)};"
                return self.pointer(space, operands[1], kind, 1) + addition + self.assign(operands[0], kind, "old")
        return self.arithmetic(words, operands)

    def arithmetic(self, words, operands):
        name, *modifiers = words
        keys = [key for key in (*(f"{name}.{each}" for each in modifiers), name) if key in EXPRESSIONS]
        if not keys or "{" in "".join(operands):
            raise NotImplementedError(f"{'.'.join(words)} {operands}")
        target, *sources = operands
        kind = modifiers[-1]
        kinds = [kind, kind, "pred"] if name == "selp" else [kind] * len(sources)
        inputs = (
            f"{own} {letter} = {self.value(each, own)};"
            for letter, each, own in zip("abcd", sources, kinds, strict=False)
        )
        result = {"cvt": words[-2], "setp": "pred"}.get(name, "s64" if "wide" in modifiers else kind)
        return "".join(inputs) + self.assign(target, result, EXPRESSIONS[keys[0]])

    def pointer(self, space, address, kind, count):
        base, _, offset = address.strip("[]").partition("+")
        return f"{kind} *at = {space}_memory({self.bits(base)} + {offset or 0}, {count} * sizeof *at);"

    def assign(self, register, kind, expression):
        return f"{self.bits(register)} = {'as_bits' if kind == 'f32' else f'({kind})'}({expression});"

    def value(self, operand, kind):
        if kind == "pred":
            return f"!!({self.bits(operand)})"
        return f"{'as_float' if kind == 'f32' else f'({kind})'}({self.bits(operand)})"

    def bits(self, operand):
        if special := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", operand):
            return f"{special[1]}[{'xyz'.index(special[2])}]"
        if operand.startswith("%"):
            return f"registers[{self.registers.setdefault(operand, len(self.registers))}]"
        if operand in self.shared_arrays:
            return self.shared_arrays[operand]
        return f"{int(re.sub('^0f', '0x', operand).rstrip('U'), 0) % 2**64}ull"
