"""Settings, URLs, the `reach` command and the pages."""
