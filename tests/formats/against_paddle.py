"""Model files both ways between Sampan and real Paddle, for every case of `exported_cases.py`.

    python against_paddle.py PADDLE_PYTHON FOLDER [CASE ...]

Paddle writes each case in both of its formats and Sampan runs those; then Sampan writes each and
Paddle runs it. Any other subfolder of FOLDER with a `model.json` or `model.pdmodel`, and an
`io.npz` of arrays `in0`, `in1`... and `out0`, `out1`..., is run by Sampan too.
"""

import importlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from exported_cases import cases, detection_cases, inputs, read_only_cases, specs, traced_cases


def write(paddle, folder, names):
    more = read_only_cases(paddle) if paddle.__name__ == "paddle" else {}
    for name, function in (cases(paddle) | detection_cases(paddle) | more).items():
        if (names and name not in names) or (folder / name / "io.npz").exists():
            continue
        given = {key: inputs(3)[key] for key in inspect.signature(function).parameters}
        try:
            paddle.enable_static()
            with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
                feeds = [
                    paddle.static.data(k, [-1, *x.shape[1:]], x.dtype) for k, x in given.items()
                ]
                results, executor = list(function(*feeds)), paddle.static.Executor()
                fetched = executor.run(feed=given, fetch_list=results, return_numpy=False)
                wanted = list(map(np.array, fetched))
                paddle.static.save_inference_model(
                    f"{folder / name}/model", feeds, results, executor
                )
        except Exception as error:
            print(f"not written: {folder.name}/{name}: {error!r:.300}")
            continue
        keep(folder / name, given.values(), wanted)


def trace(paddle, folder, names):
    for name, function in (cases(paddle) | traced_cases(paddle)).items():
        if (names and name not in names) or (folder / name / "io.npz").exists():
            continue
        given = [inputs(3)[key] for key in inspect.signature(function).parameters]
        described = specs(paddle, function)
        if name in cases(paddle):
            described = [paddle.static.InputSpec([None, *x.shape[1:]], x.dtype) for x in given]
        try:
            paddle.jit.save(function, f"{folder / name}/model", described)
        except Exception as error:
            print(f"not written: {folder.name}/{name}: {error!r:.300}")
            continue
        keep(folder / name, given, [x.numpy() for x in function(*map(paddle.to_tensor, given))])


def keep(folder, given, wanted):
    arrays = {f"in{i}": x for i, x in enumerate(given)}
    np.savez(folder / "io.npz", **arrays, **{f"out{i}": x for i, x in enumerate(wanted)})


def compare(paddle, model):
    stored = np.load(model.with_name("io.npz"))
    config = paddle.inference.Config(str(model), str(model.with_suffix(".pdiparams")))
    config.disable_glog_info()
    if paddle.__name__ == "paddle":
        config.disable_mkldnn()
    predictor = paddle.inference.create_predictor(config)
    for i, name in enumerate(predictor.get_input_names()):
        predictor.get_input_handle(name).copy_from_cpu(stored[f"in{i}"])
    predictor.run()
    names = predictor.get_output_names()
    assert len(names) == sum(key.startswith("out") for key in stored), "another number of outputs"
    for i, name in enumerate(names):
        got, wanted = predictor.get_output_handle(name).copy_to_cpu(), stored[f"out{i}"]
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) * (wanted.dtype.kind == "f")
        np.testing.assert_allclose(got, wanted, 0, 1e-4 * scale, err_msg=f"out{i}", strict=True)


def run(paddle, folder, names):
    models = sorted([*folder.glob("*/model.json"), *folder.glob("*/model.pdmodel")])
    models = [model for model in models if not names or model.parent.name in names]
    passed = 0
    for model in models:
        if not (child := os.fork()):  # a file that Paddle dislikes may end its process
            try:
                compare(paddle, model)
            except Exception as error:
                print(
                    " ".join(" ".join([str(error), *getattr(error, "__notes__", ())]).split())[
                        :600
                    ],
                    flush=True,
                )
                os._exit(1)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            print(f"FAIL {folder.name}/{model.parent.name}", flush=True)
        else:
            passed += 1
    print(f"{folder.name}: {passed} of {len(models)} agree under {paddle.__name__}")
    return passed == len(models) > 0


def main(python, folder, *names):
    def step(framework, action, subfolder, **env):
        command = [python if framework == "paddle" else sys.executable, __file__, f"--{action}"]
        command += [framework, Path(folder, subfolder), *names]
        return subprocess.run(command, env=os.environ | env, check=False).returncode

    failures = step("paddle", "write", "paddle3") + step("sampan", "write", "sampan")
    failures += step("paddle", "write", "paddle2", FLAGS_enable_pir_api="0")
    failures += step("sampan", "trace", "sampan_traced")
    for subfolder in sorted(path.name for path in Path(folder).iterdir() if path.is_dir()):
        failures += step("paddle" if subfolder.startswith("sampan") else "sampan", "run", subfolder)
    return bool(failures)


if __name__ == "__main__":
    if sys.argv[1] in ("--write", "--trace", "--run"):
        action = globals()[sys.argv[1][2:]]
        sys.exit(
            action(importlib.import_module(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:]) is False
        )
    sys.exit(main(*sys.argv[1:]))
