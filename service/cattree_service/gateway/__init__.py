"""What every request passes through first: prefix, access, request id, log and metrics."""
