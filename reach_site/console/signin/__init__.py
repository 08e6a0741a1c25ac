"""Who may sign in, how, and what they may then do."""
