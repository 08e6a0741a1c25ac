from reach_sdk import Agent


def answer(task):
    task.progress("Searching the runbooks")
    passages = task.call("kb.search", {"query": task.input}).data["passages"]
    return passages[0]["text"] if passages else "No runbook covers that."


Agent(answer).run()
