"""Linear regression on synthetic data, written as for Paddle 1."""

import numpy as np
import paddle
import paddle.fluid as fluid

WEIGHTS = np.linspace(-1, 1, 13)


def samples(count, seed):
    def reader():
        rng = np.random.default_rng(seed)
        for features in rng.normal(size=(count, 13)):
            yield features, features @ WEIGHTS + 2 + rng.normal(scale=0.1)

    return reader


x = fluid.layers.data(name="x", shape=[13], dtype="float32")
y = fluid.layers.data(name="y", shape=[1], dtype="float32")
prediction = fluid.layers.fc(input=x, size=1, act=None)
loss = fluid.layers.mean(fluid.layers.square_error_cost(input=prediction, label=y))
test_program = fluid.default_main_program().clone(for_test=True)
rate = fluid.layers.exponential_decay(0.05, decay_steps=50, decay_rate=0.5)
fluid.optimizer.SGDOptimizer(learning_rate=rate).minimize(loss)

place = fluid.CUDAPlace(0) if fluid.is_compiled_with_cuda() else fluid.CPUPlace()
executor = fluid.Executor(place)
executor.run(fluid.default_startup_program())
feeder = fluid.DataFeeder(feed_list=[x, y], place=place)
batches = paddle.batch(paddle.reader.shuffle(samples(400, 0), buf_size=200), batch_size=20)
held_out = feeder.feed(samples(100, 1)())

for epoch in range(5):
    for batch in batches():
        executor.run(fluid.default_main_program(), feed=feeder.feed(batch))
    (error,) = executor.run(test_program, feed=held_out, fetch_list=[loss])
    print(f"epoch {epoch}: held-out squared error {error[0]:.4f}")
