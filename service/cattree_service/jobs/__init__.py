"""Training and batches as durable jobs: the queues, the worker and its child processes."""
