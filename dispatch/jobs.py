from dispatch import expiring, pushing, steps
from reach_core.jobs import job
from registry import lookups


@job(every=1)
def route() -> float | None:
    """Requests route what they make placeable. This finishes long passes, and acts on timers and new settings."""
    if pushing.pushed(lookups.agents.sync()):
        probe.wake()
    if expiring.expire():
        return 0
    steps.route_now()
    return None


@job(every=15)
def tidy() -> None:
    expiring.tidy()


@job(every=10)
async def push() -> float | None:
    return 0 if await pushing.push_dispatched() else None


@job(every=60)
async def probe() -> None:
    await pushing.probe_due()
