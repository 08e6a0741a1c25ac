import os

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

from reach_sdk import Agent


def as_tool(task, function):
    async def call(**arguments):
        return await task.call_function(function.name, arguments)

    return StructuredTool(
        name=function.name, description=function.description, args_schema=function.parameters, coroutine=call
    )


def worker(model):
    async def answer(task):
        tools = [as_tool(task, function) for function in await task.functions()]
        state = await create_agent(model, tools).ainvoke({"messages": [("user", task.input)]})
        return state["messages"][-1].text

    return answer


if __name__ == "__main__":
    Agent(worker(os.environ["MODEL"])).run()
