"""Training as durable jobs: the queue, the worker, and the child process that does the work."""
