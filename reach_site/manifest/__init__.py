"""The manifest: what operators configure, as one YAML or JSON document."""
