"""The register map as a C header."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from mrclab.nic.export.register_map import Constant, RegisterMap, Structure

PREFIX = "MRCNIC"
"""Not MRC, which is the prefix of OCP's mrc.h."""

_USAGE = f"""\
A structure is {PREFIX}_<NAME>_WORDS words of 32 bits, the lowest first. Each field has an _LSB and a _WIDTH,
and may span words. {PREFIX}_GET and {PREFIX}_SET reach a field of up to 64 bits by its name; a wider one
takes several calls of mrcnic_get or mrcnic_set."""

_ACCESSORS = f"""\
static inline uint64_t mrcnic_get(const uint32_t *words, unsigned lsb, unsigned width)
{{
    uint64_t value = 0;
    for (unsigned done = 0; done < width; done += 32 - (lsb + done) % 32)
        value |= (uint64_t)(words[(lsb + done) / 32] >> (lsb + done) % 32) << done;
    return width < 64 ? value & ((UINT64_C(1) << width) - 1) : value;
}}

static inline void mrcnic_set(uint32_t *words, unsigned lsb, unsigned width, uint64_t value)
{{
    const uint64_t ones = width < 64 ? (UINT64_C(1) << width) - 1 : UINT64_MAX;
    for (unsigned done = 0; done < width; done += 32 - (lsb + done) % 32) {{
        const unsigned index = (lsb + done) / 32, shift = (lsb + done) % 32;
        const uint32_t mask = (uint32_t)(ones >> done << shift);
        words[index] = (words[index] & ~mask) | ((uint32_t)(value >> done << shift) & mask);
    }}
}}

/* A field of more than 64 bits is an error at compile time. */
#define {PREFIX}_FIT(width) ((width) * (unsigned)sizeof(char[(width) <= 64 ? 1 : -1]))
#define {PREFIX}_GET(words, field) mrcnic_get(words, field##_LSB, {PREFIX}_FIT(field##_WIDTH))
#define {PREFIX}_SET(words, field, value) mrcnic_set(words, field##_LSB, {PREFIX}_FIT(field##_WIDTH), value)
"""


def header(described: RegisterMap, banner: str) -> str:
    """C99, and C++ too."""
    parts = [
        _comment(banner, *described.remarks, _USAGE),
        f"#ifndef {PREFIX}_H\n#define {PREFIX}_H\n\n#include <stdint.h>\n",
        "".join(_define(each) for each in described.constants),
    ]
    for kind in described.enumerations.values():
        stem = re.sub(r"(?<!^)(?=[A-Z])", "_", kind.name)
        members = (each._replace(name=f"{stem}_{each.name}") for each in kind.members)
        parts.append(_comment(kind.name, kind.remark) + "".join(map(_define, members)))
    for structure in described.structures:
        commands = ", ".join(name for name, used in described.arguments.items() if used == structure.name)
        about = _comment(structure.name, structure.remark, commands and f"The arguments of {commands}.")
        parts.append(about + "".join(map(_define, _constants(structure))))
    text = "\n".join([*parts, _ACCESSORS, "#endif\n"])
    [(name, count)] = Counter(re.findall(r"^#define (\w+)", text, re.MULTILINE)).most_common(1)
    if count > 1:
        raise ValueError(f"{count} definitions of the register map would be {name} in C")
    return text


def _constants(structure: Structure) -> Iterator[Constant]:
    yield Constant(f"{structure.name}_WORDS", structure.words, "")
    for field in structure.fields:
        yield Constant(f"{structure.name}_{field.name}_LSB", field.offset, field.remark)
        yield Constant(f"{structure.name}_{field.name}_WIDTH", field.width, "")


def _define(constant: Constant) -> str:
    name, value = f"{PREFIX}_{constant.name.upper()}", constant.value
    number = f"{value:#x}" if value >= 1 << 12 or name.startswith(f"{PREFIX}_REGISTER_") else str(value)
    remark = f" /* {_inert(constant.remark)} */" if constant.remark else ""
    return f"#define {name} {number}u{remark}\n"


def _comment(*paragraphs: str) -> str:
    lines = "\n\n".join(textwrap.fill(_inert(each), 107) for each in paragraphs if each).splitlines()
    if len(lines) == 1:
        return f"/* {lines[0]} */\n"
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */\n"


def _inert(text: str) -> str:
    return " ".join(text.split()).replace("*/", "* /").replace("/*", "/ *")
