from reach_core.jobs import job
from reach_site.console.figures import throughput


@job(every=60)
def count_ended_tasks() -> None:
    throughput.ended_by_minute()
