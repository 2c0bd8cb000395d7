"""A child process, and all that it starts, which never outlives the harness."""

import contextlib
import ipaddress
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from data_container.errors import InputError, ReplaybenchError
from data_container.support.files import tail
from orchestrator.launch.resources import process_tree

LOOPBACK = "127.0.0.1"
_GRACE_S = 2.0
_LAST_LINES = 8
_REAPER = [sys.executable, "-IS", str(Path(__file__).with_name("reaper.py"))]


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    return address.is_loopback or address.is_unspecified


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


@contextlib.contextmanager
def on_harness_death(script: str, *arguments: str, pass_fds: Sequence[int] = ()) -> Iterator[None]:
    """Have a shell run `script` if the harness dies inside this block, even by SIGKILL."""
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", f"read _ || {{ {script}; }}", "watchdog", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        pass_fds=pass_fds,
    )
    try:
        yield
    finally:
        watchdog.communicate(b"\n")


@contextlib.contextmanager
def process_group(
    command: Sequence[str],
    log: Path,
    environment: Mapping[str, str | None] | None = None,
    grace_s: float = _GRACE_S,
    reaped: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command in a session of its own, with its output appended to `log`.

    It inherits the harness's variables, except those that `environment` sets to None. If `reaped`,
    which needs Linux, the process that is yielded is a reaper, from which no daemon can detach.
    """
    variables = {**os.environ, **(environment or {})}
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*_REAPER, *command] if reaped else command,
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    kill = 'kill -s HUP "$1"' if reaped else 'kill -s KILL -- "-$1"'
    with on_harness_death(kill, str(process.pid)):
        try:
            yield process
        finally:
            tree = process_tree(process.pid)
            try:
                _signal_group(process, signal.SIGTERM)
                for member in tree:
                    with contextlib.suppress(psutil.Error, OSError):
                        if os.getpgid(member.pid) != process.pid:
                            member.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(grace_s)
            finally:
                if reaped:
                    # It also finds what was started since the tree was read.
                    process.send_signal(signal.SIGHUP)
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_GRACE_S)
                _signal_group(process, signal.SIGKILL)
                for straggler in tree:
                    with contextlib.suppress(psutil.Error):
                        straggler.kill()
                process.wait()


def last_lines(log: Path) -> str:
    """The end of a log, indented, to follow a message."""
    return indented(tail(log, 4000))


def indented(output: bytes) -> str:
    return "".join(
        f"\n    {line}" for line in output.decode(errors="replace").splitlines()[-_LAST_LINES:]
    )


def exit_error(status: int, log_ending: str) -> ReplaybenchError:
    """A recommender's exit. A signal is negative, or added to 128 by a shell or by Docker."""
    how = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
    killed = status in (-signal.SIGKILL, 128 + signal.SIGKILL)
    hint = " (killed, perhaps for lack of memory)" if killed else ""
    # Most commands exit with 2 when what they were given is wrong, and a shell with 126 or 127.
    kind = InputError if status in (2, 126, 127) else ReplaybenchError
    return kind(f"The recommender {how}{hint}.{log_ending}")


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
