"""Train a small convolutional network on synthetic images with every kind of tuning on."""

import paddle
from paddle import nn

paddle.incubate.autotune.set_config(
    {
        "kernel": {"enable": True, "tuning_range": [1, 3]},
        "layout": {"enable": True},
        "dataloader": {"enable": True, "tuning_steps": 4},
    }
)

paddle.seed(0)
images = paddle.randn([256, 3, 16, 16])
labels = (images[:, 0].mean([1, 2]) > 0).astype("int64")
loader = paddle.io.DataLoader(list(zip(images.numpy(), labels.numpy(), strict=True)), batch_size=32)
model = nn.Sequential(
    nn.Conv2D(3, 16, 3), nn.BatchNorm2D(16), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 14 * 14, 2)
)
optimizer = paddle.optimizer.Adam(parameters=model.parameters())
for _ in range(5):
    for x, y in loader:
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
print(f"workers: {loader.num_workers}, last loss: {loss.item():.2f}")
