"""The workloads on a GPU. Every step goes from the host's arrays to a number on the host."""

import itertools


def paddle_replayed(model, optimizer, data, amp=False):
    import paddle
    from paddle.device.cuda.graphs import CUDAGraph

    stream, graph = itertools.cycle(data), CUDAGraph()
    *inputs, label = fed = list(map(paddle.to_tensor, data[0]))
    graph.capture_begin()
    loss = paddle.nn.functional.cross_entropy(model(*inputs), label)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    graph.capture_end()

    def step():
        for tensor, array in zip(fed, next(stream), strict=True):
            tensor.set_value(array)
        graph.replay()
        return float(loss)

    return step


def torch_train(model, optimizers, batch, amp=False):
    import torch

    *inputs, label = batch
    with torch.autocast("cuda", torch.bfloat16, enabled=amp):
        loss = torch.nn.functional.cross_entropy(model(*inputs), label)
    loss.backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    return loss


def torch_batch(arrays):
    from torch_workloads import place

    return [place(array).cuda() for array in arrays]


def torch_eager(model, optimizers, data, amp=False):
    stream = itertools.cycle(data)
    return lambda: torch_train(model, optimizers, torch_batch(next(stream)), amp).item()


def torch_replayed(model, optimizers, data, amp=False):
    import torch

    stream, fed, graph = itertools.cycle(data), torch_batch(data[0]), torch.cuda.CUDAGraph()
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        group["capturable"] = True
    side = torch.cuda.Stream()  # PyTorch asks for a few steps there first
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            torch_train(model, optimizers, fed)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        loss = torch_train(model, optimizers, fed)

    def step():
        for tensor, array in zip(fed, next(stream), strict=True):
            tensor.copy_(torch.from_numpy(array))
        graph.replay()
        return loss.item()

    return step


def torch_inference(model, data):
    import torch

    stream, model = itertools.cycle(data), model.eval()
    return torch.no_grad()(lambda: float(model(*torch_batch(next(stream)[:1])).cpu().numpy().sum()))


def build(api, name):
    """`api` is paddle-gpu, paddle-graph, torch-gpu or torch-graph."""
    if api.startswith("paddle"):
        import paddle
        import paddle_workloads

        paddle.set_device("gpu")
        if api == "paddle-graph":
            paddle_workloads.training = paddle_replayed
        return paddle_workloads.build(name)
    import torch
    import torch_workloads

    torch.backends.cudnn.benchmark = True
    network = torch_workloads.network
    torch_workloads.network = lambda name: network(name).cuda()
    torch_workloads.training = torch_replayed if api == "torch-graph" else torch_eager
    torch_workloads.inference = torch_inference
    return torch_workloads.build(name)
