"""`cattree serve --no-worker`, with the counting of live drift turned on and off as it answers.

Two processes, or two runs, differ by more than counting costs. So one process answers blocks of
requests that take some 20 ms, with the setting `live_drift` changed between them.
GET /blocks/N gives the CPU seconds of each block so far, and starts again with N requests a block.
"""

import asyncio
import sys
import time
from itertools import pairwise

from starlette.responses import JSONResponse

from cattree_service import app
from cattree_service.cli.serving import serve

create_app = app.create_app


class Alternating:
    def __init__(self, services):
        self._app, self._services = create_app(services), services
        self._settings = [
            services.settings.model_copy(update={"live_drift": is_on}) for is_on in (True, False)
        ]
        self._one_at_a_time = asyncio.Lock()  # so that no request is counted in the next block
        self._restart(1)

    async def __call__(self, scope, receive, send):
        if scope["path"] == "/predict":
            async with self._one_at_a_time:
                if self._answered % self._block == 0:
                    self._services.settings = self._settings[len(self._starts) % 2]
                    self._starts.append(time.process_time())
                self._answered += 1
                await self._app(scope, receive, send)
        elif scope["path"].startswith("/blocks/"):
            seconds = [end - start for start, end in pairwise(self._starts)]
            self._restart(int(scope["path"].removeprefix("/blocks/")))
            await JSONResponse(seconds)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _restart(self, block):
        self._block, self._answered, self._starts = block, 0, []


if __name__ == "__main__":
    app.create_app = Alternating
    serve(port=int(sys.argv[-1]), no_worker=True)
