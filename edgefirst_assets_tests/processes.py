"""Start and stop real servers and commands, on loopback only."""

import contextlib
import socket
import subprocess
import time
import urllib.request

import psutil

from edgefirst_assets_tests.toy import environment


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=180):
    """The condition's first true value. A file or a server that is not there yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise AssertionError(f"gave up waiting for {what}")


def wait_until_gone(processes, seconds):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    wait_for(lambda: not any(map(is_alive, processes)), "the processes to end", seconds)


@contextlib.contextmanager
def running(command, folder, log, *, user=None, **variables):
    """A process, which is ended together with its descendants on leaving."""
    with log.open("ab") as output:
        process = psutil.Popen(
            [str(part) for part in command],
            cwd=folder,
            env=environment(**variables),
            user=user,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            process.terminate()
            for survivor in psutil.wait_procs(family, timeout=10)[1]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    survivor.kill()


def dagster_home(folder):
    home = folder / "dagster_home"
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    return home


@contextlib.contextmanager
def serving(command, folder, log, **variables):
    """A Dagster web server, once it answers. Yields its address."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with running([*command, "--port", port], folder, log, **variables):
        wait_for(lambda: direct.open(f"{address}/server_info").close() is None, "the web server")
        yield address
