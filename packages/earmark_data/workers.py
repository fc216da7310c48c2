"""Loader processes that outlive the signal on which a run saves and stops."""

import multiprocessing
import os
import signal
import sys
import threading


def outlive_signals(_worker: int) -> None:
    """A `worker_init_fn`. A dead worker would keep the run from saving."""
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    os.setpgrp()  # torchrun signals each rank's process group
    if sys.platform == "linux":  # a scheduler may signal every process; macOS tells no sender
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_end_with_run, args=[os.getppid()], daemon=True).start()


def _end_with_run(parent: int) -> None:
    """SIGTERM cannot just be ignored: at exit, the run sends it and then waits without limit."""
    run = multiprocessing.parent_process()  # which differs from `parent` under a fork server
    assert run is not None
    while os.getppid() == parent:
        received = signal.sigtimedwait([signal.SIGTERM], 1)
        if received and received.si_pid == run.pid:
            break
    os._exit(0)  # as torch's handler does; any other status is reported as a crash
