"""A two-job sweep of two ranks each on a real one-node Slurm, with both kinds of requeue.

    apt-get install slurmctld slurmd slurm-client munge iproute2
    sudo .venv/bin/python tests/slurm/check.py

The daemons get their own key, config and network, which has only a loopback interface. So they can't be
reached, and no other Slurm is touched.
"""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from posekit.datasets.figures import write_figures
from posekit.training.records import read_runs

STEPS = 60
RECIPE = (
    f"model=ppn backbone=test_resnet init=random size=64 batch_size=4 steps={STEPS} logger.every=1".split()
)
RECIPE += ["model.architecture.widths=[16,16]", "trainer=cpu", "trainer.devices=2", "trainer.workers=1"]
LAUNCHER = ["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=null", "hydra.launcher.cpus_per_task=1"]

SLURM_CONF = """
ClusterName=check
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
MpiDefault=none
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
PartitionName=all Nodes={host} Default=YES State=UP
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_for(what, condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}.")
        time.sleep(0.05)
    return found


def start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    return process


def start_slurm(stack, home):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm resolves no address at all unless there is one besides 127.0.0.1.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    (home / "key").touch(0o600)
    (home / "key").write_bytes(secrets.token_bytes(128))
    host = socket.gethostname().partition(".")[0]
    (home / "slurm.conf").write_text(SLURM_CONF.format(host=host, user=getpass.getuser(), home=home))
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    log = stack.enter_context((home / "daemons.log").open("w"))
    files = {"key-file": "key", "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "seed"}
    start(
        stack,
        ["munged", "-F", "-f", *(f"--{flag}={home / name}" for flag, name in files.items())],
        stderr=log,
    )
    wait_for("munge", (home / "munge.socket").exists, 20)
    for daemon in ("slurmctld", "slurmd"):
        start(stack, [daemon, "-D"], stdout=log, stderr=log)
    wait_for("an idle node", lambda: output("sinfo", "-h", "-o", "%t") == "idle", 60)
    stack.callback(wait_for, "the jobs to end", lambda: not output("squeue", "-h"), 60)
    stack.callback(output, "scancel", "--partition=all")


def logged_steps(folder):
    lines = (folder / "metrics.csv").read_text().splitlines()
    return [int(line.partition(",")[0]) for line in lines if ",loss/total," in line]


def requeue_next_job(sweep, runs, earlier, command):
    """Once it trains. Gives its folder."""

    def training():
        assert sweep.poll() is None, "The sweep ended early."
        folders = {file.parent for file in runs.glob("*/metrics.csv")} - set(earlier)
        return next(filter(logged_steps, folders), None)

    folder = wait_for("a job to train", training)
    job = output("squeue", "-h", "--states=running", "-o", "%i")
    subprocess.run([*command, job], check=True)
    wait_for("the requeue", lambda: "Restarts=1" in output("scontrol", "show", "job", job), 90)
    wait_for("the save", (folder / "last.ckpt").exists, 30)
    step = torch.load(folder / "last.ckpt")["global_step"]
    print(
        f"After `{' '.join(command)} {job}`, it saved at step {step} of {STEPS} and was requeued.", flush=True
    )
    assert 0 < step < STEPS
    return folder


def check(stack, home):
    data, runs = write_figures(home / "figures", train=12, val=21, side=96), home / "runs"
    train = [sys.executable, "-m", "posekit", "train", "--data", data, *RECIPE, "seed=0,1", "-m"]
    sweep = start(stack, [*train, "--out", runs, *LAUNCHER])
    first = requeue_next_job(sweep, runs, [], ["scancel", "--signal=USR2"])  # as before a time limit
    requeue_next_job(sweep, runs, [first], ["scontrol", "requeue"])  # as in a preemption
    assert sweep.wait(900) == 0
    assert [run.status for run in read_runs(runs)] == ["finished"] * 2
    assert sum("from its last save" in log.read_text() for log in runs.glob(".sweeps/*/*.out")) == 2

    subprocess.run([*train, "--out", home / "unbroken"], check=True)
    for run in read_runs(runs):
        assert logged_steps(run.folder) == list(range(1, STEPS + 1))
        folders = run.folder, home / "unbroken" / run.folder.name
        ours, theirs = (torch.load(folder / "last.ckpt")["state_dict"] for folder in folders)
        assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    print("Passed: both jobs went on from their saves, and ended with the weights of unbroken runs.")


def check_plain_srun(home):
    train = [sys.executable, "-m", "posekit", "train", "--data", home / "figures", *RECIPE, "steps=5"]
    subprocess.run(["srun", "-n", "2", *train, "--out", home / "srun" / "run"], check=True, timeout=300)
    assert [run.status for run in read_runs(home / "srun")] == ["finished"]
    print("Passed: `srun -n 2` trained one run on two ranks.")


def main():
    if lacking := [
        tool for tool in ("slurmctld", "slurmd", "sbatch", "munged", "ip") if not shutil.which(tool)
    ]:
        sys.exit(f"{', '.join(lacking)} not found.\n{__doc__}")
    if os.geteuid():
        sys.exit(f"slurmd needs root.\n{__doc__}")
    if "--inside" not in sys.argv:
        os.execvp("unshare", ["unshare", "--net", sys.executable, __file__, "--inside"])
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1")
    with TemporaryDirectory() as name, ExitStack() as stack:
        home = Path(name)
        try:
            start_slurm(stack, home)
            check(stack, home)
            check_plain_srun(home)
        except BaseException:
            for log in [home / "daemons.log", *home.glob("runs/.sweeps/*/*.out")]:
                print(f"--- {log.name}\n{log.read_text()[-3000:]}", file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
