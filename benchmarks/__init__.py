"""Speed and memory, measured side by side with the peers. docs/performance.md has the method."""
