import os

import pydantic_ai

from reach_sdk import Agent


def as_tool(task, function):
    async def call(**arguments):
        return await task.call_function(function.name, arguments)

    return pydantic_ai.Tool.from_schema(call, function.name, function.description, function.parameters)


def worker(model):
    async def answer(task):
        tools = [as_tool(task, function) for function in await task.functions()]
        run = await pydantic_ai.Agent(model, tools=tools).run(task.input)
        return run.output

    return answer


if __name__ == "__main__":
    Agent(worker(os.environ["MODEL"])).run()
