"""What the chat platforms have in common: cards going out, and messages that become tasks."""
