"""SB3's subprocess envs, with workers whose death is an error that gives the cause and the stack."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper
from stable_baselines3.common.vec_env.subproc_vec_env import _worker

from seedbed import stacks
from seedbed.failures import FailedError, failure_of, memory_kills
from seedbed.process.calls import exit_failure

_SECONDS_TO_EXIT = 5.0


def _serve(pipe: Connection, trainers_end: Connection, maker: CloudpickleWrapper) -> None:
    """Runs SB3's worker, and sends its failure in place of an answer."""
    stacks.keep_own_stack()
    try:
        _worker(pipe, trainers_end, maker)
    except (Exception, SystemExit) as error:
        with suppress(OSError):  # The trainer may be gone.
            pipe.send(failure_of(error))
    stacks.drop_own_stack()


class _Worker:
    """One env's process. To SB3 it looks like the pipe that leads there."""

    def __init__(self, index: int, maker: Callable[[], Any]) -> None:
        self.name = f"subprocess env {index}"
        self.failure: FailedError | None = None
        self.memory_kills_before = memory_kills()
        context = multiprocessing.get_context("forkserver")
        self.pipe, workers_end = context.Pipe()
        arguments = (workers_end, self.pipe, CloudpickleWrapper(maker))
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        self.process.start()
        workers_end.close()

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # The `recv` that follows tells why.
            self.pipe.send(message)

    def recv(self) -> Any:
        if self.failure is not None:
            raise self.failure
        try:
            answer = self.pipe.recv()
        except (EOFError, OSError):
            self._fail(self._death())
        if isinstance(answer, FailedError):
            self._fail(FailedError(f"{self.name}: {answer.cause}", answer.stack, answer.is_transient))
        return answer

    def close(self) -> None:
        self.pipe.close()

    def _fail(self, failure: FailedError) -> NoReturn:
        self.failure = failure
        raise failure from None

    def _death(self) -> FailedError:
        self.process.join(_SECONDS_TO_EXIT)
        exit_code, pid = self.process.exitcode, self.process.pid
        if exit_code is None or pid is None:
            return FailedError(f"{self.name} has closed its pipe to the trainer")
        return exit_failure(self.name, exit_code, self.memory_kills_before, stacks.stack_of(pid))


class WorkerVecEnv(SubprocVecEnv):
    """A SubprocVecEnv that raises FailedError when a worker fails, and can be closed afterwards."""

    def __init__(self, makers: list[Callable[[], Any]]) -> None:
        # SB3's own constructor has no way to name another function for the workers.
        self.waiting = self.closed = False
        self.remotes: Any = [_Worker(index, maker) for index, maker in enumerate(makers)]
        self.processes = [worker.process for worker in self.remotes]
        try:
            self.remotes[0].send(("get_spaces", None))
            VecEnv.__init__(self, len(makers), *self.remotes[0].recv())
        except BaseException:
            self._kill_workers()
            raise

    def close(self) -> None:
        # After a step that was broken off, SB3 would wait for ever for answers that it has already read.
        if self.waiting or any(worker.failure for worker in self.remotes):
            self._kill_workers()
        else:
            super().close()

    def _kill_workers(self) -> None:
        for worker in self.remotes:
            worker.process.kill()
            worker.close()
        self.closed = True
