"""The worker role: an RQ worker that does not fork, and the timer behind the periodic sweeps."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from django.utils.module_loading import autodiscover_modules
from redis import RedisError
from rq.exceptions import StopRequested
from rq.timeouts import TimerDeathPenalty
from rq.worker import SimpleWorker

from reach_core import jobs, redis

logger = logging.getLogger(__name__)


class _ThreadWorker(SimpleWorker):
    """Runs off the main thread, and is stopped by an event where RQ would use signals and pub/sub."""

    death_penalty_class = TimerDeathPenalty
    max_connection_wait_time = 1.0
    log_result_lifespan = False
    stop: threading.Event

    @property
    def dequeue_timeout(self) -> int:
        return 1

    def _install_signal_handlers(self) -> None:
        pass

    def subscribe(self) -> None:
        pass

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        # RQ calls this without a pipeline only between jobs.
        if pipeline is None and self.stop.is_set():
            raise StopRequested
        super().heartbeat(timeout, pipeline)


class Worker:
    def __init__(self) -> None:
        autodiscover_modules("jobs")
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._work, name="reach-rq", daemon=True),
            threading.Thread(target=self._sweep, name="reach-sweep", daemon=True),
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stop.set()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        # RQ leaves its loop when Redis goes away in the middle of a job.
        while not self._stop.is_set():
            try:
                queue = jobs.queue()
                worker = _ThreadWorker([queue], connection=redis.sync_client(), serializer=queue.serializer)
                worker.stop = self._stop
                worker.work(logging_level="WARNING")
            except RedisError as error:
                logger.warning("The worker cannot reach Redis: %s", error)
            self._stop.wait(0.5)

    def _sweep(self) -> None:
        due = dict.fromkeys(jobs.JOBS.values(), 0.0)
        passes: dict[jobs.Job, Future[None]] = {}
        # A thread for each job, since one that needs a Redis that hangs would hold up the rest.
        with ThreadPoolExecutor(len(due), thread_name_prefix="reach-pass") as threads:
            while not self._stop.wait(max(0, min(due.values()) - time.monotonic())):
                now = time.monotonic()
                for job, moment in due.items():
                    if moment <= now:
                        due[job] = now + job.every
                        job.enqueue()
                    if job.unsent and (job not in passes or passes[job].done()):
                        job.unsent = False
                        passes[job] = threads.submit(_run_without_redis, job)


def _run_without_redis(job: jobs.Job) -> None:
    """What is due is in the database, and passes may overlap, so each worker can do its own sweeps."""
    try:
        job.run_here()
    except Exception:
        logger.exception("%s failed", job.name)
