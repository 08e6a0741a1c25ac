import re

from django.db import connection

from dispatch import actions, expiring

# Each of these holds only unfinished tasks, or is entered by a whole key.
NARROW = r"task_(queued|held|due|once|by_parent|by_state)|dispatch_task_pkey|sqlite_autoindex_dispatch_task_1 \(id=\?"


def test_no_step_reads_through_the_history(engine, agent):
    reads = []

    def explain(execute, statement, params, many, context):
        if statement.startswith("SELECT") and "dispatch_task" in statement and connection.in_atomic_block:
            prefix = "EXPLAIN QUERY PLAN" if connection.vendor == "sqlite" else "EXPLAIN"
            with connection.cursor() as cursor:
                cursor.execute(f"{prefix} {statement}", params)
                plan = [row[-1] for row in cursor.fetchall()]
            reads.extend(step for step in plan if re.search(r"(SCAN|SEARCH| on) dispatch_task\b", step))
        return execute(statement, params, many, context)

    engine.submit_many(20, deadline_s=30)
    with connection.execute_wrapper(explain):
        first, *others = engine.claim(agent)
        engine.submit(under=first, idempotency_key="key")
        actions.cancel([first.id])
        engine.complete(others)
        engine.heartbeat(agent, running=[])
        engine.wait(40)
        expiring.tidy()
    assert len(reads) > 10
    assert [step for step in reads if not re.search(NARROW, step)] == []
