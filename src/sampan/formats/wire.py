"""The protocol buffers in Paddle's files: the numbers and types of the fields that Sampan reads."""

from __future__ import annotations

import functools
from typing import Any

from sampan.engine.ir import dtypes
from sampan.engine.ir.dtypes import DType

# A field is name:number:type, and a star makes it repeated. Enumerations travel as int32.
_MESSAGES = {
    "Program": "blocks:1:Block* version:4:Version",
    "Version": "number:1:int64",
    "Block": "index:1:int32 parent:2:int32 variables:3:Variable* operators:4:Operator*",
    "Variable": "name:1:string type:2:Type persistable:3:bool stop_gradient:6:bool",
    "Type": "kind:1:int32 dense:3:Dense array:4:Dense",
    "Dense": "tensor:1:Tensor",
    "Tensor": "dtype:1:int32 extents:2:int64*",
    "Operator": "inputs:1:Slot* outputs:2:Slot* type:3:string attributes:4:Attribute*",
    "Slot": "name:1:string variables:2:string*",
    "Attribute": """name:1:string kind:2:int32 int32:3:int32 float:4:float text:5:bytes
        int32s:6:int32* floats:7:float* texts:8:bytes* bool:10:bool bools:11:bool* block:12:int32
        int64:13:int64 blocks:14:int32* int64s:15:int64* doubles:16:double* variable:17:string
        variables:18:string* double:19:double scalar:20:Scalar scalars:21:Scalar*""",
    "Scalar": "kind:1:int32 bool:2:bool int64:3:int64 double:4:double",
}
# The field that holds an attribute or a scalar, by its `kind`.
ATTRIBUTE_FIELDS = """int32 float text int32s floats texts bool bools block int64 blocks int64s
    doubles variable variables double scalar scalars""".split()  # noqa: SIM905
SCALAR_FIELDS = {1: "bool", 2: "int64", 3: "double"}

DENSE, ARRAY = 7, 13  # kinds of variable
_LABELS = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128",
}  # fmt: skip
DTYPES = {number: dtypes.BY_LABEL[label] for number, label in _LABELS.items()}


def dtype_of(number: int) -> DType:
    """The dtype that has a number in Paddle 2."""
    if number not in DTYPES:
        raise ValueError(f"there is no dtype with the number {number}")
    return DTYPES[number]


@functools.cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sampan.proto", package="sampan")
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for label, number, kind in (field.split(":") for field in fields.split()):
            field = described.field.add(name=label, number=int(number))
            field.label = Field.LABEL_REPEATED if kind[-1] == "*" else Field.LABEL_OPTIONAL
            if (kind := kind.rstrip("*")) in _MESSAGES:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".sampan.{kind}"
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


@functools.cache
def message(name: str) -> Any:
    """The class of one of the messages."""
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"sampan.{name}"))


def parse(name: str, data: bytes) -> Any:
    """A message from its bytes."""
    from google.protobuf.message import DecodeError

    try:
        return message(name).FromString(data)
    except DecodeError:
        raise ValueError(f"its {name.lower()} is damaged or cut short") from None
