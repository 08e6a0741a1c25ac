from dispatch import intervening, leases, reporting, steps
from dispatch.rendering import render_task
from reach_core import runtime


def test_a_cancel_that_shares_its_commit_with_a_report_returns_the_whole_task(engine, agent):
    task = engine.submit(input="question")
    lease = leases.read(engine.claim(agent)[0].lease)

    async def together():
        steps.run(reporting.report, [(lease, reporting.Progress(message="Working"))])
        return render_task(await steps.run(intervening.cancel, (task.id, None)))

    cancelled = runtime.run(together())
    assert (cancelled.state, cancelled.input, cancelled.progress) == ("cancelled", "question", "Working")
