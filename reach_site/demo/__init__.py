"""What `reach up --demo` runs: a sample helpdesk, two agents and one task, all through public features."""
