"""Writes the typed C API and the descriptor tables of each schema/*.fbs. Needs flatc."""

import argparse
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXTRA_HEADERS = {"samediff": ["tenslate/core/samediff.h"]}
ERROR = "tslt_error *error"

# By flatc's number for a base type: the engine's kind, the size, and the loader's name.
SCALARS = {
    1: ("TAG", 1, "uint8"),
    2: ("BOOL", 1, "bool"),
    3: ("SIGNED", 1, "int8"),
    5: ("SIGNED", 2, "int16"),
    7: ("SIGNED", 4, "int32"),
    9: ("SIGNED", 8, "int64"),
    12: ("DOUBLE", 8, "double"),
}
STRING, VECTOR, OBJECT, UNION = 13, 14, 15, 16


@dataclass
class Table:
    """A table of the binary schema that flatc writes, read by slot."""

    data: bytes
    at: int

    def load(self, code: str, at: int) -> int:
        return int(struct.unpack_from("<" + code, self.data, at)[0])

    def place(self, slot: int) -> int:
        vtable = self.at - self.load("i", self.at)
        entry = 4 + 2 * slot
        offset = self.load("H", vtable + entry) if entry < self.load("H", vtable) else 0
        return offset and self.at + offset

    def number(self, slot: int, code: str, default: int = 0) -> int:
        return self.load(code, self.place(slot)) if self.place(slot) else default

    def follow(self, at: int) -> "Table":
        return Table(self.data, at + self.load("I", at))

    def table(self, slot: int) -> "Table":
        return self.follow(self.place(slot))

    def tables(self, slot: int) -> list["Table"]:
        start = self.table(slot).at
        return [self.follow(start + 4 + 4 * i) for i in range(self.load("I", start))]

    @property
    def name(self) -> str:
        start = self.table(0).at
        return self.data[start + 4 : start + 4 + self.load("I", start)].decode()


def snake(name: str) -> str:
    return re.sub("([a-z0-9])([A-Z])", r"\1_\2", name.removeprefix("Flat")).lower().rstrip("_")


def c_name(qualified: str) -> str:
    return "tslt_" + "_".join(map(snake, qualified.split(".")))


@dataclass
class Enum:
    c: str
    values: list[tuple[str, int, str]]  # name, value, and the C name of a union's member


@dataclass
class Field:
    name: str
    slot: int
    kind: str
    size: int
    is_vector: bool
    required: bool
    default: int
    loader: str = ""
    target: str = ""  # the C name of a table or a struct
    enum: Enum | None = None

    @property
    def given(self) -> str:
        """The C type in which one value is passed, up to where a name would stand."""
        if self.loader:
            return f"{self.loader}_t " if "int" in self.loader else f"{self.loader} "
        return {
            "STRING": "tslt_string ",
            "STRUCT": f"{self.target} ",
            "TABLE": f"{self.target}_draft *",
            "UNION": "void *",
        }[self.kind]

    @property
    def many(self) -> str:
        return f"{self.given}const *" if self.kind == "TABLE" else f"const {self.given}*"


@dataclass
class Type:
    name: str
    c: str
    is_struct: bool
    size: int
    fields: list[Field]


def read_field(field: Table, objects: list[Table], enums: list[Enum]) -> Field:
    about = field.table(1)
    base, index = about.number(0, "b"), about.number(2, "i", -1)
    is_vector = base == VECTOR
    base = about.number(1, "b") if is_vector else base
    required, default = bool(field.number(7, "b")), field.number(4, "q")
    result = Field(field.name, field.number(2, "H"), "STRING", 4, is_vector, required, default)
    if base == OBJECT:
        is_struct = objects[index].number(2, "b")
        result.kind = "STRUCT" if is_struct else "TABLE"
        result.size = objects[index].number(4, "i") if is_struct else 4
        result.target = c_name(objects[index].name)
    elif base != STRING:
        result.kind, result.size, result.loader = (
            ("UNION", 4, "") if base == UNION else SCALARS[base]
        )
        result.enum = enums[index] if index >= 0 else None
    return result


def read_enum(enum: Table, objects: list[Table]) -> Enum:
    def member(value: Table) -> str:
        index = value.table(3).number(2, "i", -1) if enum.number(2, "b") else -1
        return c_name(objects[index].name) if index >= 0 else ""

    return Enum(c_name(enum.name), [(v.name, v.number(1, "q"), member(v)) for v in enum.tables(1)])


def read_schema(path: Path) -> tuple[list[Type], list[Enum]]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["flatc", "--binary", "--schema", "--no-warnings", "-o", folder, str(path)]
        subprocess.run(command, check=True)
        schema = Table((Path(folder) / f"{path.stem}.bfbs").read_bytes(), 0).follow(0)
    objects = schema.tables(0)
    enums = [read_enum(enum, objects) for enum in schema.tables(1)]
    types = []
    for item in objects:
        fields = sorted(
            (read_field(f, objects, enums) for f in item.tables(1)), key=lambda f: f.slot
        )
        name = item.name.split(".")[-1]
        types.append(
            Type(name, c_name(item.name), bool(item.number(2, "b")), item.number(4, "i"), fields)
        )
    return types, enums


def inline(result: str, name: str, parameters: str, body: str) -> str:
    give = "" if result == "void " else "return "
    return f"static inline {result}{name}({parameters}) {{ {give}{body}; }}"


def enum_api(enum: Enum) -> Iterator[str]:
    yield "enum {"
    yield from (f"    {f'{enum.c}_{snake(n)}'.upper()} = {value}," for n, value, _ in enum.values)
    yield "};"
    yield f"TSLT_API const tslt_flat_enum {enum.c}_descriptor;"
    body = f"tslt_flat_enum_name(&{enum.c}_descriptor, value)"
    yield inline("const char *", f"{enum.c}_name", "int64_t value", body)


def struct_api(item: Type) -> Iterator[str]:
    yield f"typedef struct {item.c} {{"
    yield from (f"    {field.given}{snake(field.name)};" for field in item.fields)
    yield f"}} {item.c};"
    yield f"TSLT_API const tslt_flat_type {item.c}_descriptor;"
    yield (
        f"static inline {item.c} {item.c}_load(const char *place) {{ {item.c} value; "
        "memset(&value, 0, sizeof value); if (place) { memcpy(&value, place, sizeof value); } "
        "return value; }"
    )


def loaded(field: Field, place: str) -> tuple[str, str]:
    """The C type and expression of the value at `place`."""
    if field.kind == "TABLE":
        return f"const {field.target} *", f"(const {field.target} *)tslt_flat_follow({place})"
    if field.kind == "STRING":
        return field.given, f"tslt_flat_bytes({place}, 1)"
    if field.kind == "STRUCT":
        return field.given, f"{field.target}_load({place})"
    return field.given, f"tslt_flat_{field.loader}({place}, {field.default})"


def getters(table: str, field: Field) -> Iterator[str]:
    name, this = f"{table}_{snake(field.name)}", f"const {table} *table"
    place = f"tslt_flat_place(table, {field.slot})"
    yield inline("bool ", f"{table}_has_{snake(field.name)}", this, f"{place} != NULL")
    if field.kind == "UNION" and field.enum:
        body = f"tslt_flat_member(table, {field.slot}, 1, {len(field.enum.values) - 1})"
        yield inline("const void *", name, this, body)
        for member, tag, c in field.enum.values[1:]:
            body = f"(const {c} *)tslt_flat_member(table, {field.slot}, {tag}, {tag})"
            yield inline(f"const {c} *", f"{name}_as_{snake(member)}", this, body)
    elif field.is_vector:
        result, body = loaded(field, f"tslt_flat_item({place}, index, {field.size})")
        yield inline(result, name, f"{this}, size_t index", body)
        yield inline("size_t ", f"{name}_count", this, f"tslt_flat_count({place})")
        if field.kind not in ("STRING", "TABLE"):
            body = f"tslt_flat_bytes({place}, {field.size})"
            yield inline("tslt_string ", f"{name}_bytes", this, body)
    else:
        result, body = loaded(field, place)
        yield inline(result, name, this, body)


def setters(table: str, field: Field) -> Iterator[str]:
    name, this, where = snake(field.name), f"{table}_draft *draft", f"draft, {field.slot}"
    setter, one = f"{table}_set_{name}", f"{this}, {field.given}value"
    if field.kind == "TAG":
        return
    if field.kind == "UNION" and field.enum:
        for member, tag, c in field.enum.values[1:]:
            body = f"tslt_flat_set_member({where}, {tag}, value)"
            yield inline("void ", f"{setter}_as_{snake(member)}", f"{this}, {c}_draft *value", body)
    elif field.is_vector:
        body = f"tslt_flat_set_vector({where}, values, count, error)"
        parameters = f"{this}, {field.many}values, size_t count, {ERROR}"
        yield inline("tslt_status ", setter, parameters, body)
        body = f"tslt_flat_add({where}, &value, error)"
        yield inline("tslt_status ", f"{table}_add_{name}", f"{one}, {ERROR}", body)
    elif field.kind == "STRING":
        body = f"tslt_flat_set_string({where}, value, error)"
        yield inline("tslt_status ", setter, f"{one}, {ERROR}", body)
    else:
        yield inline("void ", setter, one, f"tslt_flat_set({where}, &value)")
    yield inline("void ", f"{table}_clear_{name}", this, f"tslt_flat_clear({where})")


def member_of(field: Field) -> str:
    name = snake(field.name)
    if field.is_vector:
        return f"    {field.many}{name}; size_t {name}_count;"
    return f"    {field.many if field.kind == 'STRUCT' else field.given}{name};"


def table_api(item: Type) -> Iterator[str]:
    c, start = item.c, "tslt_flat_builder *builder"
    kind, made = f"&{c}_descriptor", f"{c}_draft **out"
    calls = {
        "root": (
            f"const void *data, size_t size, unsigned flags, const {c} **out",
            f"root({kind}, data, size, flags, out",
        ),
        "new": (f"{start}, {made}", f"new(builder, {kind}, NULL, out"),
        "edit": (f"{start}, const {c} *original, {made}", f"new(builder, {kind}, original, out"),
        "finish": (
            f"const {c}_draft *draft, unsigned flags, void **out_data, size_t *out_size",
            "finish(draft, flags, out_data, out_size",
        ),
        "save": (
            f"const {c}_draft *draft, unsigned flags, const char *path",
            "save(draft, flags, path",
        ),
    }
    yield f"TSLT_API const tslt_flat_type {c}_descriptor;"
    if item.fields:
        yield "enum {"
        yield from (f"    {f'{c}_slot_{snake(f.name)}'.upper()} = {f.slot}," for f in item.fields)
        yield "};"
        yield f"typedef struct {c}_init {{"
        yield from map(member_of, item.fields)
        yield f"}} {c}_init;"
        parameters = f"{start}, const {c}_init *init, {made}"
        calls["create"] = (parameters, f"create(builder, {kind}, init, out")
    for verb, (parameters, call) in calls.items():
        body = f"tslt_flat_{call}, error)"
        yield inline("tslt_status ", f"{c}_{verb}", f"{parameters}, {ERROR}", body)
    for field in item.fields:
        yield from getters(c, field)
        yield from setters(c, field)


def header(stem: str, types: list[Type], enums: list[Enum]) -> Iterator[str]:
    tables = [item for item in types if not item.is_struct]
    yield "/* docs/flatbuffers-api.md explains these calls. */"
    yield f"#ifndef TENSLATE_{stem.upper()}_H\n#define TENSLATE_{stem.upper()}_H\n"
    yield from (f'#include "{h}"' for h in [*EXTRA_HEADERS.get(stem, []), "tenslate/flatbuffers.h"])
    yield ""
    for item in tables:
        yield f"typedef struct {item.c} {item.c}; typedef struct {item.c}_draft {item.c}_draft;"
    for enum in enums:
        yield from ("", *enum_api(enum))
    for item in sorted(types, key=lambda item: not item.is_struct):
        yield f"\n/* {item.name} */"
        yield from struct_api(item) if item.is_struct else table_api(item)
    yield "\n#endif"


def descriptor(item: Type) -> Iterator[str]:
    if item.is_struct:
        yield f'_Static_assert(sizeof({item.c}) == {item.size}, "the layout is the schema\'s");'
        yield f'_Static_assert({item.size} <= TSLT_FLAT_MAX_STRUCT, "a draft can hold it");'
    if not item.fields:
        yield f'const tslt_flat_type {item.c}_descriptor = {{"{item.name}", NULL, 0, 0}};'
        return
    holder, count = item.c if item.is_struct else f"{item.c}_init", len(item.fields)
    yield f'_Static_assert({count} <= TSLT_FLAT_MAX_SLOTS, "a mask can hold the slots");'
    yield f"static const tslt_flat_field {item.c.removeprefix('tslt_')}_fields[] = {{"
    for f in item.fields:
        target = f"&{f.target}_descriptor" if f.target else "NULL"
        names = f"&{f.enum.c}_descriptor" if f.enum else "NULL"
        yield (
            f'    {{"{f.name}", TSLT_FLAT_{f.kind}, {f.size}, {str(f.is_vector).lower()}, '
            f"offsetof({holder}, {snake(f.name)}), {f.default}, {target}, {names}}},"
        )
    required = sum(f.required << f.slot for f in item.fields)
    yield (
        f'}};\nconst tslt_flat_type {item.c}_descriptor = {{"{item.name}", '
        f"{item.c.removeprefix('tslt_')}_fields, {count}, {required:#x}}};"
    )


def descriptors(stem: str, types: list[Type], enums: list[Enum]) -> Iterator[str]:
    yield f'#include "tenslate/{stem}.h"\n#include "wire/flatbuffers/schema.h"'
    for enum in enums:
        names = f"{enum.c.removeprefix('tslt_')}_names"
        yield f"\nstatic const tslt_flat_name {names}[] = {{"
        for name, value, member in enum.values:
            yield f'    {{"{name}", {value}, {f"&{member}_descriptor" if member else "NULL"}}},'
        yield f"}};\nconst tslt_flat_enum {enum.c}_descriptor = {{{names}, {len(enum.values)}}};"
    for item in types:
        yield from ("", *descriptor(item))


def outputs() -> Iterator[tuple[Path, str]]:
    for path in sorted((ROOT / "schema").glob("*.fbs")):
        stem, schema = path.stem, read_schema(path)
        banner = (
            f"/* Generated by tools/generate_flatbuffers.py from schema/{path.name}. "
            "Do not edit. */\n/* clang-format off */\n"
        )
        for target, lines in (
            (f"include/tenslate/{stem}.h", header(stem, *schema)),
            (f"src/formats/{stem}/schema_generated.c", descriptors(stem, *schema)),
        ):
            yield ROOT / target, banner + "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the output is stale")
    check = parser.parse_args().check
    for path, text in outputs():
        if path.exists() and path.read_text() == text:
            continue
        if check:
            sys.exit(f"{path.relative_to(ROOT)} is stale; run tools/generate_flatbuffers.py")
        path.write_text(text)


if __name__ == "__main__":
    main()
