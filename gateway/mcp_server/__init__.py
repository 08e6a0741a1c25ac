"""The tools-only MCP server at /mcp, for the stateless 2026 revision and for the handshake revisions before it."""
