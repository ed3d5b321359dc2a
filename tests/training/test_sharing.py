"""Fits that share a folder, a job or a machine's GPUs."""

import contextlib
import importlib
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from pyg_dualgcn import Recipe, fit
from pyg_dualgcn._backend import distributed as ranks
from pyg_dualgcn._backend.ops import collective
from tests.graphs import ROOT, close, planted

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
ADDRESSES = ("10.0.0.1", "10.0.0.2")  # Inside the namespaces of `hosts`.


@pytest.mark.parametrize("checkpoint_every", [1, 10])
def test_a_second_fit_on_a_folder_is_refused_at_its_start(checkpoint_every, tmp_path):
    folder, recipe = tmp_path / "run", Recipe.named("gcn", epochs=3)

    def rival(record):
        with pytest.raises(FileExistsError, match="Another run"):
            fit(planted(), recipe, checkpoint=folder, callback=pytest.fail)

    first = fit(
        planted(), recipe, checkpoint=folder, checkpoint_every=checkpoint_every, callback=rival
    )
    again = fit(planted(), recipe, checkpoint=folder, callback=pytest.fail)
    assert again.history == first.history
    assert [path.name for path in tmp_path.rglob("*")] == ["run", "run-0.safetensors"]


@pytest.mark.parametrize("name", ["file", "file/run"])
def test_a_folder_that_cannot_be_written_is_refused_before_training(name, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        fit(planted(), "gcn", checkpoint=tmp_path / name, callback=pytest.fail)


def test_two_agents_survive_the_death_of_a_worker(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=1"]
    command += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--rdzv-id=test"]
    command += ["--local-addr=127.0.0.1"]
    job = [ROOT / "tests" / "training" / "two_hosts.py", tmp_path]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": LOOPBACK}
    agents = [
        subprocess.Popen([*command, f"--rdzv-conf=is_host={host}", *job], env=environment)
        for host in (1, 0)
    ]
    try:
        assert [agent.wait(240) for agent in agents] == [0, 0]
    finally:
        for agent in agents:
            agent.terminate()
    resumed = [torch.load(tmp_path / f"resumed-{rank}.pt") for rank in range(2)]
    assert sorted(each["restarts"] for each in resumed) == ["0", "1"]
    for each in resumed:
        assert each["epochs"] == [4, 5, 6, 7]
        close(each["weights"], torch.load(tmp_path / "calm.pt"), 0)


@pytest.fixture
def hosts():
    """For each of two new network namespaces, the start of a command that runs in it. A virtual
    cable joins them to each other and to nothing else."""
    with contextlib.ExitStack() as stack:

        def hold(*command):
            """The namespace lasts until this process's input is closed."""
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            holder = stack.enter_context(
                subprocess.Popen([*command, "sh", "-c", "echo; cat"], **pipes)
            )
            if not holder.stdout.readline():
                raise OSError(f"{command[0]} failed")
            return holder.pid, ["nsenter", f"-t{holder.pid}", "-U", "-n", "--preserve-credentials"]

        def ip(host, arguments):
            subprocess.run([*host, "ip", *arguments.split()], check=True)

        try:
            _, first = hold("unshare", "--map-root-user", "--net")
            pid, second = hold(*first, "unshare", "--net")
            ip(first, f"link add cable type veth peer name cable netns {pid}")
            for host, address in zip((first, second), ADDRESSES, strict=True):
                ip(host, f"address add {address}/24 dev cable")
                ip(host, "link set cable up")
                ip(host, "link set lo up")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"needs network namespaces: {error}")
        yield first, second


def test_separate_hosts_compare_their_inputs_and_resume_with_ranks_swapped(hosts, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "cable"}
    script, workers = ROOT / "tests" / "training" / "separate_hosts.py", []
    for number, host in enumerate(hosts):
        (folder := tmp_path / str(number)).mkdir()
        command = [*host, sys.executable, script, str(number), *ADDRESSES]
        workers.append(subprocess.Popen(command, cwd=folder, env=environment))
    try:
        assert [worker.wait(240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    close(*(torch.load(tmp_path / f"{number}/probabilities.pt") for number in range(2)), 0)


def test_the_group_gets_our_timeout(monkeypatch):
    """NCCL's own is shorter than a large graph's preparation can take."""
    given = {}
    module = importlib.import_module("torch.distributed.rendezvous")
    monkeypatch.setattr(module, "rendezvous", lambda *_, **__: iter([(dist.HashStore(), 0, 1)]))
    monkeypatch.setattr(dist, "init_process_group", lambda _, **options: given.update(options))
    ranks._start_group("nccl")
    assert given["timeout"].total_seconds() == 1800


def test_ranks_agree_on_a_new_attempt_whatever_the_dead_have_left():
    store, attempts = dist.HashStore(), []
    for _ in range(3):
        with ThreadPoolExecutor(3) as pool:
            places = [ranks.Ranks(rank, 3) for rank in (2, 0, 1)]
            attempts.append(set(pool.map(ranks._agree_on_attempt, [store] * 3, places)))
        store.add("questions", 2)  # From ranks that died before they had an answer.
    assert attempts == [{1}, {2}, {3}]


@pytest.mark.parametrize(
    ("chosen", "local_rank", "given", "expected"),
    [
        (3, None, "cuda", 3),
        (0, "1", "cuda", 0),
        (None, "1", "cuda", 1),
        (3, "1", "cuda:2", 2),
    ],
)
def test_the_gpu_that_the_user_chose_is_kept(chosen, local_rank, given, expected, monkeypatch):
    selected = []
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    if local_rank is not None:
        monkeypatch.setenv("LOCAL_RANK", local_rank)
    monkeypatch.setattr(dist, "is_initialized", lambda: True)
    monkeypatch.setattr(dist, "get_rank", lambda: 1)
    monkeypatch.setattr(dist, "get_world_size", lambda: 4)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: chosen is not None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: chosen or 0)
    monkeypatch.setattr(torch.cuda, "set_device", selected.append)
    _, device = ranks.join(torch.device(given), None)
    assert [device] == selected == [torch.device("cuda", expected)]


@pytest.mark.parametrize(
    ("backend", "accelerator", "expected"),
    [
        ("undefined", "cuda", "cuda"),
        ("undefined", "cpu", "cpu"),
        ("nccl", "cuda", "cuda"),
        ("gloo", "cuda", "cpu"),
        ("cuda:nccl,cpu:gloo", "cuda", "cpu"),
    ],
)
def test_ppmi_rows_travel_on_a_device_that_the_group_has(
    backend, accelerator, expected, monkeypatch
):
    monkeypatch.setattr(torch._C, "_get_accelerator", lambda: torch.device(accelerator))
    config = str(dist.distributed_c10d.BackendConfig(dist.Backend(backend)))
    monkeypatch.setattr(dist, "get_backend_config", lambda: config)
    assert collective._collective_device() == expected
