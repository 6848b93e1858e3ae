"""Train a small convolutional network on handwritten digits: sampan run examples/digits.py

The data ships with scikit-learn. It is the test part of "Optical Recognition of Handwritten
Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
"""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from sklearn.datasets import load_digits
from tqdm import trange

EPOCHS = 15

paddle.seed(0)
np.random.seed(0)

digits = load_digits()
images = (digits.images[:, None] / 16).astype("float32")
samples = [(images[i], digits.target[i]) for i in np.random.permutation(len(images))]
held_out, training = samples[:360], samples[360:]


class Digits(paddle.io.Dataset):
    def __init__(self, samples):
        self.samples = samples

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


model = nn.Sequential(
    *(nn.Conv2D(1, 32, 3, padding=1), nn.BatchNorm2D(32), nn.ReLU()),
    *(nn.Conv2D(32, 64, 3, padding=1), nn.BatchNorm2D(64), nn.ReLU(), nn.MaxPool2D(2)),
    *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(64 * 4 * 4, 10)),
)
schedule = paddle.optimizer.lr.CosineAnnealingDecay(3e-3, EPOCHS)
optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
loader = paddle.io.DataLoader(Digits(training), batch_size=64, shuffle=True)

progress = trange(EPOCHS, desc="training", unit="epoch")
for _ in progress:
    for batch, labels in loader:
        loss = F.cross_entropy(model(batch), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    schedule.step()
    progress.set_postfix(loss=f"{float(loss):.4f}")

model.eval()
with paddle.no_grad():
    batch, labels = next(iter(paddle.io.DataLoader(Digits(held_out), batch_size=len(held_out))))
    right = int((model(batch).argmax(1) == labels).sum())
print(f"test accuracy: {right / len(held_out):.1%} ({right} of {len(held_out)})")
