"""The tool-call pipeline and the doors that lead to it."""
