"""Build a classifier as a static program, train it, and test it with a clone."""

import numpy as np
import paddle

paddle.enable_static()
paddle.seed(0)

main, startup = paddle.static.Program(), paddle.static.Program()
with paddle.static.program_guard(main, startup):
    points = paddle.static.data("points", [None, 2], "float32")
    labels = paddle.static.data("labels", [None], "int64")
    model = paddle.nn.Sequential(
        paddle.nn.Linear(2, 32), paddle.nn.ReLU(), paddle.nn.Dropout(0.1), paddle.nn.Linear(32, 2)
    )
    logits = model(points)
    loss = paddle.nn.functional.cross_entropy(logits, labels)
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.05, T_max=300)
    paddle.optimizer.Adam(schedule).minimize(loss)
test = main.clone(for_test=True)

rng = np.random.default_rng(0)


def batch(size):
    """Points, labelled by whether they lie in a circle."""
    xy = rng.uniform(-1, 1, (size, 2)).astype("float32")
    return {"points": xy, "labels": ((xy**2).sum(axis=1) < 0.6).astype("int64")}


executor = paddle.static.Executor()
executor.run(startup)
for step in range(300):
    (value,) = executor.run(main, feed=batch(64), fetch_list=[loss])
    schedule.step()
    if step % 100 == 0:
        print(f"step {step}: loss {value:.3f}")

held_out = batch(1000)
(scores,) = executor.run(test, feed={"points": held_out["points"]}, fetch_list=[logits])
print(f"accuracy {(scores.argmax(axis=1) == held_out['labels']).mean():.3f}")
