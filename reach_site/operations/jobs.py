from reach_core import redis
from reach_core.jobs import job
from reach_site.operations import retention, tallies

WORKER_SEEN = "reach:worker-seen"


@job(every=15)
def tally() -> None:
    redis.sync_client().set(WORKER_SEEN, 1, ex=60)
    tallies.advance()


@job(every=300)
def prune() -> float | None:
    # The pause lets other writers have SQLite's one lock.
    return 0.05 if retention.prune_some() else None
