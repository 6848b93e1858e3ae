"""Serve images that all differ in size, and show that memory levels off.

    sampan run benchmarks/inference.py [MODEL] [--images N] [--height LOW HIGH] [--width LOW HIGH]

MODEL is an exported model that takes [1, 3, height, width], such as a text detector. Without one,
a small network of that kind is exported first. The status is 1 if the last fifth of the images
raises the peak memory by more than 5%. It needs Linux.
"""

import argparse
import itertools
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

REPORTS = 10


def unit(inputs, outputs, kernel, stride=1, groups=1):
    conv = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), nn.Hardswish())


class Detector(nn.Layer):
    """Separable convolutions down to an eighth of the image, and a pyramid back up to a map."""

    def __init__(self, widths=(16, 32, 64)):
        super().__init__()
        self.stages = nn.LayerList([unit(3, widths[0], 3, 2)])
        for narrow, wide in itertools.pairwise(widths):
            self.stages.append(
                nn.Sequential(unit(narrow, narrow, 3, 2, narrow), unit(narrow, wide, 1))
            )
        self.sides = nn.LayerList([nn.Conv2D(width, 16, 1) for width in widths])
        self.head = nn.Sequential(unit(16, 16, 3), nn.Conv2DTranspose(16, 1, 2, 2), nn.Sigmoid())

    def forward(self, x):
        levels = [side(x := stage(x)) for stage, side in zip(self.stages, self.sides, strict=True)]
        y = levels.pop()
        for level in reversed(levels):
            y = level + nn.functional.interpolate(y, level.shape[2:])
        return self.head(y)


def predictor_for(model):
    if model is not None:
        return paddle.inference.create_predictor(paddle.inference.Config(model))
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(Detector(), f"{folder}/net", [paddle.static.InputSpec([1, 3, None, None])])
        return predictor_for(folder)


def megabytes():
    """The resident memory now, and at its peak."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return pages * resource.getpagesize() / 2**20, peak / 2**10


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", nargs="?")
    parser.add_argument("--images", type=int, default=500)
    parser.add_argument("--height", type=int, nargs=2, default=(64, 960))
    parser.add_argument("--width", type=int, nargs=2, default=(64, 960))
    parser.add_argument("--multiple", type=int, default=32, help="of which the extents are")
    options = parser.parse_args()
    extents = [
        range(low, high + 1, options.multiple) for low, high in (options.height, options.width)
    ]
    sizes = list(itertools.product(*extents))
    if not REPORTS <= options.images <= len(sizes):
        parser.error(f"--images must be from {REPORTS} to the {len(sizes)} sizes that there are")
    sizes = random.Random(0).sample(sizes, options.images)

    predictor = predictor_for(options.model)
    source = predictor.get_input_handle(predictor.get_input_names()[0])
    result = predictor.get_output_handle(predictor.get_output_names()[0])

    def milliseconds(image):
        start = time.perf_counter()
        source.copy_from_cpu(image)
        predictor.run()
        result.copy_to_cpu()
        return 1e3 * (time.perf_counter() - start)

    print("| images | resident | peak | a new size | that size again |\n|---|---|---|---|---|")
    done, peaks = 0, []
    for part in np.array_split(sizes, REPORTS):
        images = (np.full((1, 3, *size), 0.5, "float32") for size in part)
        times = [(milliseconds(image), milliseconds(image)) for image in images]
        new, again = map(statistics.median, zip(*times, strict=True))
        done, (now, peak) = done + len(part), megabytes()
        peaks.append(peak)
        print(
            f"| {done} | {now:.0f} MB | {peak:.0f} MB | {new:.1f} ms | {again:.1f} ms |", flush=True
        )
    return peaks[-1] > 1.05 * peaks[-3]


if __name__ == "__main__":
    sys.exit(main())
