"""Prepare each batch on one stream while the last one is trained on by another.

sampan run --check-races examples/streams.py
sampan run --check-races examples/streams.py --forget-the-wait
"""

import sys

import paddle

paddle.seed(0)
model = paddle.nn.Linear(256, 1)
optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
main, loading = paddle.device.current_stream(), paddle.device.Stream()


def start_loading():
    with paddle.device.stream_guard(loading):
        x = paddle.randn([512, 256])
        y = x[:, :4].sum(axis=1, keepdim=True)
    return x, y, loading.record_event()


upcoming = start_loading()
for _ in range(50):
    (x, y, loaded), upcoming = upcoming, start_loading()
    if "--forget-the-wait" not in sys.argv:
        main.wait_event(loaded)
    loss = paddle.nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
print(f"loss: {float(loss):.4f}")
