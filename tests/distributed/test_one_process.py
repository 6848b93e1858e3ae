import os
import socket

import pytest

import sampan as paddle
import sampan.distributed as dist
from sampan.distributed import environment, fleet
from sampan.distributed.fleet.base.private_helper_function import wait_server_ready
from sampan.distributed.launch import main

WITHOUT_MPI = """
import sys
sys.modules["mpi4py"] = None
import contextlib, io, os, paddle, pytest, paddle.distributed as dist
from paddle.distributed import fleet
assert not dist.is_available() and dist.init_parallel_env() is None and not dist.is_initialized()
fleet.init(is_collective=True)
model = paddle.DataParallel(fleet.distributed_model(paddle.nn.SyncBatchNorm(2)))
x = model(paddle.to_tensor([[1.0, 2], [3, 2]]))
dist.all_reduce(x)
dist.all_gather(parts := [], x)
assert [part.round().tolist() for part in parts] == [[[-1, 0], [1, 0]]]
with pytest.raises(ImportError, match=r"sampan\\[dist\\]"):
    dist.spawn(print, nprocs=2)
sys.argv[1:] = "--nproc_per_node", "2", "true"
with pytest.raises(SystemExit, match="2"), contextlib.redirect_stderr(io.StringIO()) as said:
    dist.launch.launch()
assert 'pip install "sampan[dist]"' in said.getvalue()
os.environ["PADDLE_TRAINERS_NUM"] = "2"
with pytest.raises(ImportError, match=r"sampan\\[dist\\]"):
    dist.init_parallel_env()
"""


def test_one_process_needs_no_mpi_and_more_say_what_to_install(run_code):
    run_code(WITHOUT_MPI)


def test_a_wrapped_model_has_the_state_of_the_plain_one():
    model, other = paddle.DataParallel(paddle.nn.Linear(2, 2)), paddle.nn.Linear(2, 2)
    assert [name for name, _ in model.named_parameters()] == ["_layers.weight", "_layers.bias"]
    assert model.set_state_dict(other.state_dict()) == ([], [])
    assert model.state_dict()["weight"].tolist() == other.weight.tolist()


def test_a_sparse_gradient_is_not_taken_for_its_rows():
    table = paddle.nn.Embedding(5, 2, sparse=True)
    table(paddle.to_tensor([1])).sum().backward()
    with pytest.raises(NotImplementedError, match="sparse"):
        dist.all_reduce(table.weight.grad)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=2 "
         "OMPI_COMM_WORLD_LOCAL_RANK=1", "3 4 1 2"),
        ("PMI_SIZE=11 PMI_RANK=9 SLURM_STEP_NUM_TASKS=11 SLURM_PROCID=9 SLURM_LOCALID=1 "
         "SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=4(x2),3", "9 11 1 3"),
        ("SLURM_NTASKS=4 SLURM_PROCID=0", "- - - -"),  # a batch script, outside srun
    ],
)  # fmt: skip
def test_other_starters_variables_become_paddles(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", dict(x.split("=") for x in variables.split()))
    environment.translate()
    names = "TRAINER_ID", "TRAINERS_NUM", "LOCAL_RANK", "LOCAL_SIZE"
    assert [os.environ.get(f"PADDLE_{name}", "-") for name in names] == expected.split()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max_restart 3", "--max_restart is not supported"),
        ("--nnodes 2:4", "--nnodes must be a number"),
        ("--nnodes 2", "need --ips, or --master"),
        ("--nnodes 3 --ips a,b", "--ips names 2 machines"),
        ("--ips 127.0.0.1,127.0.0.2", "Give --rank"),
        ("--devices gpu0", "devices must be numbers"),
        ("--nproc_per_node 0", "at least one rank"),
    ],
)
def test_the_launcher_names_a_bad_flag(monkeypatch, capsys, flags, message):
    monkeypatch.setattr("sys.argv", ["launch", *flags.split(), __file__])
    with pytest.raises(SystemExit, match="2"):
        main.launch()
    assert message in capsys.readouterr().err


def test_a_strategy_that_is_not_implemented_is_refused_by_name():
    strategy = fleet.DistributedStrategy()
    strategy.sharding, strategy.amp_configs = False, {"incr_ratio": 4}
    assert strategy.amp_configs["incr_ratio"] == 4 and strategy.amp_configs["decr_ratio"] == 0.8
    for name in ("sharding", "pipeline", "dgc", "localsgd", "gradient_merge"):
        with pytest.raises(NotImplementedError, match=name):
            setattr(strategy, name, True)
    with pytest.raises(NotImplementedError, match="mp_degree"):
        strategy.hybrid_configs = {"dp_degree": 1, "mp_degree": 2}
    with pytest.raises(AttributeError, match="nccl_comm_nums"):
        strategy.nccl_comm_nums = 2
    strategy.hybrid_configs["pp_degree"] = 2
    with pytest.raises(NotImplementedError, match="pp_degree"):
        fleet.init(is_collective=True, strategy=strategy)
    with pytest.raises(NotImplementedError, match="parameter servers"):
        fleet.UserDefinedRoleMaker(role=fleet.Role.SERVER)
    with pytest.raises(ValueError, match="rank 1 of 2, but this is rank 0 of 1"):
        fleet.UserDefinedRoleMaker(current_id=1, worker_num=2)


def test_waiting_for_a_server_has_a_limit():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(TimeoutError, match=endpoint):
            wait_server_ready([endpoint], timeout=0.05)
        server.listen()
        wait_server_ready([endpoint])
