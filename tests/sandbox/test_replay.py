"""Paths, limits and isolation, tried on files and a listener that the test makes."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from batchlab.core.script_run import Job, Limits
from batchlab.core.storage import FIXTURES
from batchlab.core.task import Sandbox
from batchlab.sandbox import bubblewrap
from batchlab.sandbox.replay import replay
from support import batchlab, slow_except

INPUT = "/opt/fixtures/llms/requests.json"
JOB = Job(
    {}, "/root/lb2", INPUT, b"[7]", Limits(20, 1024, 2, 4, 16), results={"out.txt": ["value"]}
)


@pytest.fixture(params=["bubblewrap", "warm"])
def isolated(request):
    """A new sandbox, or a fork of the waiting one."""
    if obstacle := bubblewrap.obstacle():
        pytest.skip(obstacle)
    return request.param


@pytest.fixture(params=["bubblewrap", "warm", "redirect"])
def sandbox(request):
    if request.param != "redirect" and (obstacle := bubblewrap.obstacle()):
        pytest.skip(obstacle)
    return request.param


def runs(files, sandbox, **changes):
    job = JOB._replace(files={name: text.encode() for name, text in files.items()}, **changes)
    way = Sandbox.BUBBLEWRAP if sandbox == "warm" else Sandbox(sandbox)
    return {run.script: run for run in replay(job, way, warm=sandbox == "warm")}


@pytest.mark.parametrize(
    "code",
    [
        f"out = open('/root/lb2/out.txt', 'w'); out.write(open('{INPUT}').read())",
        "from pathlib import Path\n"
        f"Path('/root/lb2/out.txt').write_text(Path('{INPUT}').read_text())",
        f"import pathlib, shutil; shutil.copy('{INPUT}', pathlib.Path.home() / 'lb2' / 'out.txt')",
        "import glob, shutil; shutil.copy(glob.glob('/opt/fixtures/llms/*.json')[0], 'out.txt')",
        "import os; os.makedirs('/root/lb2/a/b'); os.chdir('/root/lb2/a'); "
        f"assert os.path.isfile('{INPUT}'); open('t', 'w').write('[7]'); "
        "os.replace('t', '/root/lb2/out.txt')",
        f"import subprocess; subprocess.run(['cp', '{INPUT}', 'out.txt'], cwd='/root/lb2')",
        f"import os; os.system('cat {INPUT} > /root/lb2/out.txt')",
        "import sys; sys.path.append('/root/lb2/lib'); import deep",
        f"import pandas; column = pandas.read_json('{INPUT}')[0]\n"
        "column.to_json('/root/lb2/out.txt', orient='values')",
        "import numpy; numpy.savetxt('/root/lb2/out.txt', [7], fmt='[%d]', newline='')",
        "import atexit; atexit.register(lambda: open('out.txt', 'w').write('[7]'))",
        "import multiprocessing as m\nif __name__ == '__main__':\n"
        "    open('out.txt', 'w').write(str(m.Pool(2).map(abs, [-7])))",
        "import signal; open('out.txt', 'w').write(signal.MINE)",
    ],
)
@pytest.mark.parametrize("fork", slow_except([True], [True, False]))
def test_script_finds_both_lab_paths(code, sandbox, fork):
    files = {"a.py": code, "lib/deep.py": "open('out.txt', 'w').write('[7]')"}
    if "MINE" in code:
        files = {"a.py": code, "signal.py": "MINE = '[7]'"}
    run = runs(files, sandbox, fork=fork)["a.py"]
    assert (run.code, run.files.get("out.txt")) == (0, b"[7]"), run.stderr


def test_forked_script_starts_as_in_a_fresh_interpreter(sandbox):
    code = """import gc, os, signal, sys, threading
print({int(n): signal.getsignal(n) for n in signal.valid_signals()})
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.alarm(0), gc.isenabled())
print(__name__, __spec__, __package__, __cached__, __builtins__.__name__, sys.argv[1:])
print(sorted(os.environ), threading.active_count(), sys.getrecursionlimit(), sys.stdin.read())
"""
    forked, fresh = (runs({"a.py": code}, sandbox, fork=fork)["a.py"] for fork in (True, False))
    assert (forked.code, forked.stdout) == (0, fresh.stdout), forked.stderr


def test_run_sh_finds_both_lab_paths(sandbox):
    shell = (
        f"#!/bin/bash\r\ncd /root/lb2\r\nPYTHONPATH=. python a.py < {INPUT} > /root/lb2/out.txt\r\n"
    )
    script = f"print(input() + open('{INPUT}').read(), end='')"
    assert runs({"run.sh": shell, "a.py": script}, sandbox)["run.sh"].files["out.txt"] == b"[7][7]"


def test_run_sh_sees_a_deliberate_exit_code(sandbox):
    files = {"run.sh": "python3 a.py || echo $? > out.txt", "a.py": "raise SystemExit(4)"}
    assert runs(files, sandbox)["run.sh"].files["out.txt"] == b"4\n"


@pytest.mark.slow
def test_scripts_run_without_a_run_sh_that_hangs(sandbox):
    files = {"run.sh": "sleep 600", "a.py": "print('value=1')"}
    found = runs(files, sandbox, limits=JOB.limits._replace(seconds=1))
    assert (found["run.sh"].limit, found["a.py"].stdout) == ("sleep", b"value=1\n")


def test_script_may_read_what_a_later_one_prints(sandbox):
    files = {"a.py": "print(open('out.txt').read())", "b.py": "print('value=1')"}
    assert runs(files, sandbox)["a.py"].stdout == b"value=1\n\n"


def test_scripts_share_a_total_time(sandbox):
    files = {f"{n}.py": "import time; time.sleep(600)" for n in range(9)}
    found = runs(files, sandbox, limits=JOB.limits._replace(seconds=0.2))
    assert (found["0.py"].limit, found["8.py"].limit) == ("sleep", "total")


def test_environment_is_not_inherited(sandbox, monkeypatch):
    monkeypatch.setenv("COURSE_TOKEN", "x")
    code = "import os; print('COURSE_TOKEN' in os.environ)"
    assert runs({"a.py": code}, sandbox)["a.py"].stdout == b"False\n"


def test_no_network(isolated):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()}, 2)"
        assert not runs({"a.py": code}, "redirect")["a.py"].failed
        assert "ConnectionRefusedError" in runs({"a.py": code}, isolated)["a.py"].stderr


def test_files_outside_are_out_of_reach(isolated, tmp_path):
    (tmp_path / "secret.txt").write_text("x")
    tries = {
        "read.py": f"open({str(tmp_path / 'secret.txt')!r})",
        "expected.py": f"open({str(FIXTURES / 'batching' / 'expected.json')!r})",
        "write.py": "open('/elsewhere', 'w')",
    }
    assert all("Error" in run.stderr for run in runs(tries, isolated).values())


def test_a_script_has_no_privileges_and_sees_only_its_own_processes(isolated):
    code = """import os, socket
status = dict(line.split(":") for line in open("/proc/self/status"))
flags = [int(status[key], 16) for key in ("CapPrm", "CapEff", "CapAmb", "NoNewPrivs")]
print(flags, os.getuid() > 0)
print(sorted(name for name in os.listdir("/proc") if name.isdigit()), os.listdir("/proc/self/fd"))
socket.create_connection((listener := socket.create_server(("127.0.0.1", 0))).getsockname())
"""
    run = runs({"a.py": code}, isolated)["a.py"]
    assert run.stdout.decode().splitlines() == [
        "[0, 0, 0, 1] True",
        "['1', '2'] ['0', '1', '2', '3']",
    ]
    assert not run.failed


def test_nothing_is_left_for_the_next_replay(isolated):
    code = """import ctypes, os, socket, subprocess
folders = ("/tmp", "/dev/shm", "/root/lb2", "/opt/fixtures/llms", "/run/batchlab")
print([os.path.exists(f"{folder}/left") for folder in folders], ctypes.CDLL(None).shmget(7, 8, 0))
for folder in folders:
    open(f"{folder}/left", "w").close()
assert ctypes.CDLL(None).shmget(7, 8, 0o1666) >= 0
(listener := socket.socket()).bind(("127.0.0.1", 7777))
listener.listen()
client = socket.create_connection(("127.0.0.1", 7777))
listener.accept()[0].close()
subprocess.Popen(["sleep", "600"], start_new_session=True, pass_fds=[listener.fileno()])
"""
    for _ in range(3):
        run = runs({"a.py": code}, isolated)["a.py"]
        assert (run.stdout, run.stderr) == (b"[False, False, False, False, False] -1\n", "")


def test_a_python_under_tmp_stays_in_sight_and_read_only(isolated):
    script = "import os, sys; os.system(sys.executable + ' -V'); open(sys.prefix + '/x', 'w')"
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        venv.create(prefix := f"{folder}/env", symlinks=True)
        program = f"""
import sys; sys.path += {sys.path!r}
from batchlab.core.script_run import Job
from batchlab.core.script_run import Limits
from batchlab.core.task import Sandbox
from batchlab.sandbox.replay import replay
job = Job({{"a.py": {script!r}.encode()}}, "/root/lb2", "/opt/x/y", b"", Limits(20, 512, 1, 1, 16))
print(*replay(job, Sandbox.BUBBLEWRAP, warm={isolated == "warm"}))
"""
        said = subprocess.check_output([f"{prefix}/bin/python", "-c", program], text=True)
    assert "stdout=b'Python 3" in said
    assert "Read-only file system" in said


def test_a_warm_replay_starts_no_new_interpreter_unless_the_waiting_one_is_gone():
    if obstacle := bubblewrap.obstacle():
        pytest.skip(obstacle)

    def interpreter():
        # Forks share their addresses, and a new program's are random.
        return runs({"a.py": "import sys; print(id(sys))"}, "warm")["a.py"].stdout

    if (first := interpreter()) != interpreter():
        pytest.skip("this machine allows no sandbox inside another")
    for children in Path("/proc/self/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            if b"lab_driver.server" in Path(f"/proc/{child}/cmdline").read_bytes():
                os.kill(child, signal.SIGKILL)
                os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    assert first != interpreter() == interpreter()


def test_private_folder_under_a_visible_one_is_covered(tmp_path):
    (tmp_path / "env" / "course").mkdir(parents=True)
    folders = [tmp_path / "env" / "course", tmp_path / "elsewhere"]
    assert bubblewrap.seen_through([str(tmp_path / "env")], folders) == [str(folders[0])]


def test_disk_and_processes_are_limited_and_given_back(isolated):
    files = {
        "a.py": "for n in range(50): open(f'f{n}', 'wb').write(bytes(500_000))",
        "b.py": "import subprocess\nfor _ in range(50):\n"
        "    subprocess.Popen(['sleep', '600'], start_new_session=True)",
        "c.py": "import subprocess; subprocess.run('echo value=1 > out.txt', shell=True)",
    }
    found = runs(files, isolated)
    assert "No space left" in found["a.py"].stderr
    assert "BlockingIOError" in found["b.py"].stderr
    assert found["c.py"].files["out.txt"] == b"value=1\n"


THREADS = """import threading, time
for _ in range({}):
    threading.Thread(target=lambda: (bytes(9999), time.sleep(600)), daemon=True).start()
"""


def test_threads_within_the_limit_fit_in_memory(sandbox):
    limits = JOB.limits._replace(processes=64)
    assert not runs({"a.py": THREADS.format(60)}, sandbox, limits=limits)["a.py"].failed


def test_threads_past_the_limit_are_told_both_causes(isolated):
    trouble = runs({"a.py": THREADS.format(60)}, isolated)["a.py"].trouble(JOB.limits, {})
    assert "16 processes and threads, and their stacks count" in trouble


def test_falls_back_where_bubblewrap_does_not_launch(tmp_path, work):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho no user namespaces >&2\nexit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    assert "no isolation" in batchlab("check", work, PATH=str(tmp_path)).stdout
    refused = batchlab("check", work, "--sandbox=bubblewrap", PATH=str(tmp_path))
    assert (refused.returncode, "no user namespaces" in refused.stderr) == (2, True)
