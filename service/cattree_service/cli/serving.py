"""`cattree serve` and `cattree worker`."""


def serve() -> None:
    """Run the API and one training worker."""


def worker() -> None:
    """Run a training worker alone."""
