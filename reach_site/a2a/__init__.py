"""A2A 1.x: an endpoint for clients, and a transport to agents."""
