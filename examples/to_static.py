"""Train a layer through one program, whatever the batch size and whichever branch is taken."""

import paddle
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(6, 1)

    def forward(self, x):
        rows = x.reshape([x.shape[0], -1])
        if rows.abs().max() > 2:
            rows = rows.clip(-2, 2)
        return self.linear(rows)


paddle.seed(0)
net = paddle.jit.to_static(Net(), input_spec=[InputSpec([None, 2, 3])], full_graph=True)
optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())
for step in range(100):
    x = paddle.randn([4 + step % 5, 2, 3])
    target = x.clip(-2, 2).sum([1, 2]).unsqueeze(1)
    loss = paddle.nn.functional.mse_loss(net(x), target)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
print(f"programs: {net.forward.get_traced_count()}, loss: {float(loss):.3f}")
