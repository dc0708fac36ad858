"""The Python 3.14 environment for the peers that cannot be installed beside glmkit, and calls into it.

glum and pyfixest have no wheels for Python 3.15, and dask-glm requires an older NumPy than glmkit does.
"""

import argparse
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT_DIRECTORY = PROJECT_ROOT / ".venv-peers"
BASE_INTERPRETER = "python3.14"
PEER_TOOLS = ("glum", "pyfixest", "dask-glm", "glmm")


class PeerProcess:
    """An interpreter that executes pickled calls. It persists, so that the peers are imported only once."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def call[T](self, function: Callable[..., T], *arguments: object) -> T:
        """Return `function(*arguments)`, evaluated in the peer environment."""
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            raise RuntimeError(f"{function.__name__} failed in {self._process.args[0]}; see the traceback.") from None


def add_interpreter_argument(parser: argparse.ArgumentParser) -> None:
    def find_executable(name: str) -> Path:
        if not (path := shutil.which(name)):
            raise argparse.ArgumentTypeError(f"{name} is not an executable")
        return Path(path).absolute()

    parser.add_argument(
        "--peer-python",
        type=find_executable,
        help=f"the interpreter of an environment with the bench-peers dependency group (default: that of "
        f"{ENVIRONMENT_DIRECTORY.name}, which is created from {BASE_INTERPRETER} on first use)",
    )


def ensure_environment() -> Path:
    """Create the default peer environment unless it exists, and return its interpreter."""
    interpreter = ENVIRONMENT_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    completion_marker = ENVIRONMENT_DIRECTORY / "installed"
    if not completion_marker.exists():
        print(f"Installing {', '.join(PEER_TOOLS)} in {ENVIRONMENT_DIRECTORY}", file=sys.stderr)
        install_command = [interpreter, "-m", "pip", "install", "--quiet", "--group", "bench-peers"]
        try:
            subprocess.run([BASE_INTERPRETER, "-m", "venv", "--clear", ENVIRONMENT_DIRECTORY], check=True)
            subprocess.run(install_command, cwd=PROJECT_ROOT, stdout=sys.stderr, check=True)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            sys.exit(
                f"The peer environment could not be created: {error}\n"
                f"Put {BASE_INTERPRETER} on PATH, pass --peer-python, or omit the peers with --tools glmkit."
            )
        completion_marker.touch()
    return interpreter


@contextmanager
def start_peer_process(interpreter: Path | None) -> Iterator[PeerProcess]:
    command = [interpreter or ensure_environment(), "-m", __name__]
    with subprocess.Popen(command, cwd=PROJECT_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield PeerProcess(process)


def serve_calls() -> None:
    """Execute the calls on standard input until it closes."""
    with open(os.dup(sys.stdout.fileno()), "wb") as responses:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's output would corrupt the pickle stream
        while sys.stdin.buffer.peek(1):
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), responses)
            responses.flush()


if __name__ == "__main__":
    serve_calls()
