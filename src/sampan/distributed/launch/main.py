"""The launcher's command line."""

from __future__ import annotations

import argparse
import os
import socket
import sys

from sampan.distributed import environment
from sampan.distributed.launch.job import Job, Nodes, ranks_for

_REFUSED = """--servers --trainers --trainer_num --server_num --gloo_port --with_gloo --max_restart
    --elastic_level --elastic_timeout --auto_tuner_json --legacy --sort_ip"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "paddle.distributed.launch",
        description="Run a script as the ranks of one job. On several machines, run it on each.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--nproc_per_node", type=int, help="ranks on each machine; by default one a device, or 1")
    add(
        "--devices",
        "--gpus",
        "--xpus",
        "--npus",
        "--selected_gpus",
        help="such as 0,1: a rank each",
    )
    add("--ips", help="the machines' addresses, with commas between")
    add("--master", help="instead of --ips: the first machine, as HOST:PORT")
    add("--nnodes", help="how many machines")
    add("--rank", type=int, default=-1, help="this machine's number, if its address does not tell")
    add("--host", help="this machine's address among --ips")
    add("--start_port", type=int, default=environment.FIRST_PORT, help="for the endpoints' names")
    add("--log_dir", default="log", help="for each rank's output, as workerlog.N")
    add("--job_id", default="default", help="the ranks see it as PADDLE_JOB_ID")
    add("--run_mode", default="collective", choices=["collective"])
    add("--log_level", help="has no effect")
    for flag in _REFUSED.split():
        add(flag, help=argparse.SUPPRESS)
    add("training_script", help="a Python script, or any other program")
    add("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _is_here(host: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((host, 0))
        except OSError:
            return False
    return True


def _nodes(options: argparse.Namespace) -> Nodes:
    hosts = [x.strip() for x in (options.ips or "").split(",") if x.strip()]
    if options.nnodes is not None and not (options.nnodes.isdecimal() and int(options.nnodes)):
        raise ValueError(f"--nnodes must be a number from 1, not {options.nnodes!r}")
    count = int(options.nnodes or len(hosts) or 1)
    if hosts and len(hosts) != count:
        raise ValueError(f"--nnodes is {count}, but --ips names {len(hosts)} machines")
    if count == 1:
        return Nodes(hosts or ["127.0.0.1"])
    master, port = hosts[0] if hosts else "", str(options.start_port - 1)
    if options.master:
        master, _, port = options.master.rpartition(":")
    if not master or "/" in master or not port.isdecimal():
        raise ValueError("several machines need --ips, or --master as HOST:PORT")
    own = [options.rank] if options.rank >= 0 else []
    if not own and hosts:
        own = [
            i for i, x in enumerate(hosts) if (x == options.host if options.host else _is_here(x))
        ]
    elif not own and (_is_here(master) or count == 2):
        own = [0 if _is_here(master) else 1]
    if len(own) != 1 or own[0] >= count:
        raise ValueError(
            f"which of the {count} machines is this? Give --rank, from 0 to {count - 1}"
        )
    return Nodes(hosts, count, own[0], master, int(port))


def _job(options: argparse.Namespace) -> Job:
    for flag in _REFUSED.split():
        if getattr(options, flag[2:]) is not None:
            raise ValueError(f"{flag} is not supported")
    script = options.training_script
    command = [script, *options.training_script_args]
    if script.endswith(".py"):
        if not os.path.isfile(script):
            raise ValueError(f"there is no script {script!r}")
        command[:0] = [sys.executable, "-u", "-m", "sampan.distributed.launch.entry", "script"]
    devices = ranks_for(options.nproc_per_node, options.devices)
    variables = {
        "PADDLE_JOB_ID": options.job_id,
        "PADDLE_LOG_DIR": os.path.abspath(options.log_dir),
    }
    return Job(command, devices, options.log_dir, _nodes(options), options.start_port, variables)


def launch() -> None:
    """Run the job that the command line describes, and exit with its status."""
    parser = _parser()
    try:
        job = _job(parser.parse_args())
    except (ValueError, ImportError, OSError) as error:
        parser.error(str(error))
    try:
        failure = job.wait()
    except KeyboardInterrupt:
        sys.exit(130)
    if failure is not None:
        print(failure.report, file=sys.stderr)
        sys.exit(failure.status)
