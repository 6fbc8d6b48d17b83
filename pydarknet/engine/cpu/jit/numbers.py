"""The kinds of number that a product multiplies. Integers travel in 32-bit words, through pointers to floats."""

from dataclasses import dataclass

from pydarknet.engine.cpu.jit.simd import Static


@dataclass(frozen=True)
class Number(Static):
    name: str
    per_word: int
    least_input: int | None = None
    """If given, a row of inputs spreads over the 256 values from here, and so has a zero point of its own."""

    @property
    def is_integer(self) -> bool:
        return self.per_word > 1

    @property
    def has_zero_point(self) -> bool:
        return self.least_input is not None

    @property
    def trailer(self) -> int:
        """Floats that follow a packed filter: its step, and the sum that a zero point multiplies."""
        return self.is_integer + self.has_zero_point

    def __str__(self) -> str:
        return self.name


FLOAT32 = Number("float32", 1)
INT16 = Number("int16", 2)
UINT8 = Number("uint8", 4, least_input=0)
"""Unsigned inputs by signed weights, as x86 multiplies them."""
INT8 = Number("int8", 4, least_input=-128)
"""Signed by signed, as Arm does."""
