"""Prints the codebooks of GGUF's IQ formats as C, from the copy in ONNX's package.

A row of a codebook is a few levels. Read as the digits of a number, lowest first, the rows rise,
and the steps between them compress to a third of the rows' size. A step of 255 goes on in the next
byte.
"""

from onnx.reference.ops._gguf_codebooks import CODEBOOKS


def steps_of(width: int, levels: tuple[int, ...], bits: int, text: str) -> list[int]:
    fields = [b >> at & (2**bits - 1) for b in bytes.fromhex(text) for at in range(0, 8, bits)]
    digits = [sorted(levels).index(levels[field]) for field in fields]
    steps, last = [], 0
    for first in range(0, len(digits), width):
        row = sum(digit * len(levels) ** i for i, digit in enumerate(digits[first : first + width]))
        if row < last:
            raise ValueError("a codebook's rows do not rise")
        steps += [255] * ((row - last) // 255) + [(row - last) % 255]
        last = row
    return steps


for name, (width, levels, bits, text) in CODEBOOKS.items():
    rows = len(text) * 4 // bits // width
    steps = "".join(f"\\x{step:02x}" for step in steps_of(width, levels, bits, text))
    listed = ", ".join(map(str, sorted(levels)))
    print(f'#define {name.upper()} {{{rows}, {width}, {len(levels)}, {{{listed}}}, "{steps}"}}')
