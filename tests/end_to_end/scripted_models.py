"""Runs a framework example with a model that searches for the question and then repeats what it was told."""

import runpy
import sys
from pathlib import Path

from reach_sdk import Agent


def langchain_agent():
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            assert "query" in {tool.name: tool for tool in tools}["kb_search"].args
            return self

        def _generate(self, messages, *args, **options):
            last = messages[-1]
            search = {"name": "kb_search", "args": {"query": last.text}, "id": "call-1"}
            self.messages = iter([last.text if last.type == "tool" else AIMessage("", tool_calls=[search])])
            return super()._generate(messages, *args, **options)

    return Scripted(messages=iter(()))


def pydantic_ai_agent():
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def reply(messages, info):
        offered = {tool.name: tool.parameters_json_schema for tool in info.function_tools}
        assert "query" in offered["kb_search"]["properties"]
        last = messages[-1].parts[-1]
        if last.part_kind == "tool-return":
            return ModelResponse([TextPart(last.content)])
        return ModelResponse([ToolCallPart("kb_search", {"query": last.content})])

    return FunctionModel(reply)


if __name__ == "__main__":
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{sys.argv[1]}.py"))
    Agent(example["worker"](globals()[sys.argv[1]]())).run()
