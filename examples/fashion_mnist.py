"""Train a convolutional network on Fashion-MNIST: sampan run examples/fashion_mnist.py

The data is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research, MIT licence). Sampan
finds the files of Debian's dataset-fashion-mnist package, and otherwise downloads them.
"""

import argparse

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision import datasets, transforms
from tqdm import tqdm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--amp", choices=["bfloat16", "float16"], help="float16 needs a device")
options = parser.parse_args()
epochs, amp = options.epochs, options.amp

paddle.seed(0)
np.random.seed(0)

prepare = transforms.Compose([transforms.Transpose(), transforms.Normalize([73.0], [90.0])])
training, test = (
    datasets.FashionMNIST(mode=mode, transform=prepare, backend="cv2") for mode in ("train", "test")
)
loader = paddle.io.DataLoader(training, batch_size=128, shuffle=True)


def block(inputs, outputs):
    conv = nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), nn.ReLU(), nn.MaxPool2D(2))


model = nn.Sequential(
    *(block(1, 32), block(32, 64), nn.Flatten()),
    *(nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)),
)
schedule = paddle.optimizer.lr.CosineAnnealingDecay(2e-3, epochs * len(loader))
optimizer = paddle.optimizer.AdamW(schedule, parameters=model.parameters())
scaler = paddle.amp.GradScaler(enable=amp == "float16")

for epoch in range(epochs):
    for images, labels in tqdm(loader, desc=f"epoch {epoch + 1} of {epochs}", unit="batch"):
        with paddle.amp.auto_cast(enable=amp is not None, dtype=amp or "float16"):
            loss = F.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        schedule.step()

model.eval()
accuracy = paddle.metric.Accuracy()
with paddle.no_grad():
    for images, labels in paddle.io.DataLoader(test, batch_size=500):
        accuracy.update(accuracy.compute(model(images), labels))
print(f"test accuracy: {accuracy.accumulate():.1%} of {len(test)} images")
