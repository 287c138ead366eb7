"""Sweeps on a real two-node Ray cluster, and kills a worker. test_ray.py runs this in new namespaces."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ADDRESS = "127.0.0.1:6399"


def start_node(home, *flags):
    """The node gets empty folders of its own in place of the sweep's and of the temporary one."""
    private = f"mount -t tmpfs none {home}/user && mount -t tmpfs none {home}/temporary"
    ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats", "--num-cpus=1"]
    sizes = ["--node-ip-address=127.0.0.1", "--object-store-memory=80000000"]
    command = ["unshare", "--mount", "sh", "-c", f'{private} && exec "$@"', "-", *ray, *sizes, *flags]
    subprocess.run(
        command, check=True, cwd=home, env=os.environ | {"TMPDIR": f"{home}/temporary"}, stdout=sys.stderr
    )


def sweep_twice_while_connected(folder):
    """The user's wrapper is edited in between, and the workers must not keep the old one."""
    import ray

    from curiogym.agents import RunSettings, sweep

    os.chdir(folder)
    sys.path.insert(0, str(folder))
    run = RunSettings(
        "CartPole-v1", {"max_episode_steps": 1}, ("mine:pay",), bonus="none", n_envs=1, steps=64
    )
    run, returns = run.changed({"algorithm_kwargs.n_steps": 64, "pictures": False}), []
    with ray.init(ADDRESS, log_to_driver=False):
        for pay in 2, 3:
            wrapper = f"gymnasium.wrappers.TransformReward(env, lambda _: {pay})"
            Path("mine.py").write_text(f"import gymnasium\npay = lambda env: {wrapper}")
            (outcome,) = sweep([run], "connected", ray="auto")
            assert ray.is_initialized()
            returns.append(outcome.failure.reason if outcome.failure else outcome.result.final["task_return"])
    return returns


def main(home):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/dev/shm"], check=True)  # a short path for Ray's sockets
    start_node(home, "--head", "--port=6399", "--include-dashboard=false", "--temp-dir=/dev/shm/ray")
    start_node(home, f"--address={ADDRESS}")
    flags = "--env toy_tasks:Script-v0 --bonuses none toy_tasks:Rare --seeds 2 --steps 256 --n-envs 1"
    hold = ["--callbacks", f"toy_tasks:Hold({str(home)!r})", "--algorithm-kwargs", "n_steps=256"]
    command = [sys.executable, "-m", "curiogym.scripts.cli", "sweep", "--ray", ADDRESS, *flags.split(), *hold]
    sweep = subprocess.Popen(command, cwd=home / "user", stdout=sys.stderr)
    while len(workers := list(home.glob("*.worker"))) < 2:
        assert sweep.poll() is None
        time.sleep(0.2)
    os.kill(int(workers[0].name.split(".")[0]), signal.SIGKILL)
    (home / "go").touch()
    status, workers = sweep.wait(), [path.name.split(".") for path in home.glob("*.worker")]
    nodes = len({node for _, node, _ in workers})
    print(
        json.dumps({"status": status, "nodes": nodes, "returns": sweep_twice_while_connected(home / "user")})
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
