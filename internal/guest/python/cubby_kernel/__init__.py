"""The Python process that runs a sandbox's cells. PID 1 starts it and talks to it."""
