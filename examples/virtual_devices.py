"""Two-GPU code on a machine with none: sampan run --virtual gpu:2 examples/virtual_devices.py"""

import paddle

if paddle.device.cuda.device_count() < 2:
    raise SystemExit("This needs two GPUs: sampan run --virtual gpu:2 examples/virtual_devices.py")

front = paddle.nn.Linear(256, 512)
back = paddle.nn.Linear(512, 10).to("gpu:1")
batch = paddle.rand([32, 256], device="cpu").pin_memory()
hidden = front(batch.cuda()).tanh()

try:
    back(hidden)
except ValueError as error:
    print(f"as on real GPUs: {error}")

loss = back(hidden.cuda(1)).square().mean()
loss.backward()
print(f"loss on {loss.place}, first gradient on {front.weight.grad.place}")

for gpu in range(2):
    print(f"{paddle.cuda.get_device_name(gpu)}: {paddle.cuda.memory_allocated(gpu):,} bytes")
