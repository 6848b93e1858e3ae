"""A back end whose memory is bytes with every bit flipped, so that no stray read can be right."""

import collections

import numpy as np

from sampan.backend import Backend, Properties, evaluate

NATIVE = {"add": np.add, "mul": np.multiply, "exp": np.exp}

ran = collections.Counter()


def _stored(array):
    return (~np.ascontiguousarray(array).reshape(-1).view(np.uint8)).tobytes()


def _loaded(memory, node):
    data = ~np.frombuffer(memory, np.uint8, node.size * node.dtype.itemsize)
    return data.view(node.dtype.numpy).reshape(node.shape)


class Toy(Backend):
    def device_count(self):
        return 2

    def properties(self, index):
        return Properties(f"Toy {index}", total_memory=1 << 30)

    def upload(self, index, data):
        return _stored(data)

    def download(self, index, memory, offset, nbytes):
        return ~np.frombuffer(memory, np.uint8, nbytes, offset)

    def compile(self, index, graph):
        ran["compile"] += 1

        def run(inputs, scalars):
            values = {}
            for node in graph.nodes:
                ran[node.op] += 1
                operands = [values[x] for x in node.inputs]
                if node.op == "input":
                    values[node] = _loaded(inputs[node.attr], node)
                elif node.op == "scalar":
                    values[node] = scalars[node.attr]
                elif node.op in NATIVE:
                    values[node] = NATIVE[node.op](*operands)
                else:
                    values[node] = evaluate(node, *operands)
            return [_stored(np.asarray(values[x], x.dtype.numpy)) for x in graph.outputs]

        return run

    def communicator(self, rank, size, share):
        return "toy", rank, size, share(lambda: b"id")
