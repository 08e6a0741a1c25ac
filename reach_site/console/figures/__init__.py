"""What the pages count and draw. No read here grows with the history of tasks or calls."""
