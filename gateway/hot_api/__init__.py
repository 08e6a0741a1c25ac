"""The gateway's async routes. Importing a module declares its routes."""
