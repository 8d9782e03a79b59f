"""What the service may use of the engine, beside `cattree`, `params`, `results` and `errors`.

It is not for users, and may change in any release.

| Module | For | Imports |
|---|---|---|
| `internal` | Settings, requests and writing a file | Nothing slow |
| `internal.scores` | Scores in words, for the pages and the command line | Nothing slow |
| `internal.tables` | Files, the client and the command line | numpy, but not numba |
| `internal.serving` | Answering requests with a model | numba |
| `internal.comparing` | Comparing two versions | numba |
| `internal.long_request` | Counting a batch's rows | numba |
| `internal.pages` | Showing a model | numba |
| `internal.training` | Jobs | numba and the learners |
"""

from cattree.limits import Limits
from cattree.option_errors import describe_error, describe_errors
from cattree.replacing import replacing

__all__ = ["Limits", "describe_error", "describe_errors", "replacing"]
