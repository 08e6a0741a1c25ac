"""Which pending task goes to which instance."""
