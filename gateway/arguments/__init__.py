"""Turn what a model wrote into arguments that fit the tool, or tell it everything that is wrong."""

from gateway.arguments.contract import Prepared, as_given, prepare
from gateway.arguments.problems import InvalidArguments
from gateway.arguments.visible import visible_schema

__all__ = ["InvalidArguments", "Prepared", "as_given", "prepare", "visible_schema"]
