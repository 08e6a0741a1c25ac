"""The agent of the chaos run. A task's input says what to do, and the result says what the gateway answered."""

from reach_sdk import Agent, Fail


async def handle(task):
    plan, writes = task.input, []
    await task.progress("Writing")
    for step in range(plan["writes"]):
        arguments = {"tenant": task.tenant, "n": plan["n"], "step": step}
        call = await task.call("ledger.write", arguments, background=plan["background"], check=False)
        call = await task.wait_call(call, check=False)
        writes.append({"status": call.status, "receipt": call.data["receipt"] if call.ok else None})
    await task.sleep(plan["think"])
    if plan["ending"] == "fail" or (plan["ending"] == "retry" and task.attempt == 1):
        raise Fail("As planned.", code="planned", retry=plan["ending"] == "retry")
    return {"attempt": task.attempt, "writes": writes}


if __name__ == "__main__":
    Agent(handle).run()
