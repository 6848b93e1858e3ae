"""A whole program in a file, for `paddle.save` and `paddle.load`."""

from __future__ import annotations

from sampan.formats.exporting import export_program
from sampan.formats.json_writer import write_json
from sampan.static.operators import FORWARD
from sampan.static.program import Program


def program_bytes(program: Program) -> bytes:
    """Paddle's format of a program without its values. Its results keep their names."""
    for operator in (x for block in program.blocks for x in block.ops):
        lasting = any(symbol.persistable for symbol in operator.writes())
        if operator.role != FORWARD or operator.for_test or lasting:
            raise NotImplementedError(
                f"save: a program that trains or initializes cannot be saved, and this has a "
                f"{operator.type} ({operator.line}); save its clone(for_test=True) or state_dict()"
            )
    block = program.global_block()
    last_use: dict[object, bool] = {}  # whether that is a write
    for operator in block.ops:
        last_use |= dict.fromkeys(operator.reads(), False) | dict.fromkeys(operator.writes(), True)
    results = [x for symbol, x in block.variables.items() if last_use.get(symbol)]
    if not results:
        raise ValueError("save: the program computes nothing")
    feeds = [x for x in block.variables.values() if x.is_data]
    model = export_program(program, feeds, results, with_values=False)
    if program.externals:
        raise NotImplementedError(
            "save: the program uses tensors of dynamic mode, which its file cannot hold; use "
            "static.save_inference_model"
        )
    model.output_names = [x.name for x in results]
    return write_json(model)
