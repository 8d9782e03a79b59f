"""PgBouncer in transaction mode, in front of the tests' PostgreSQL."""

import socket
from contextlib import contextmanager

from tests.support.programs import find_program, free_ports, running
from tests.support.server import wait_until

# Round robin gives each transaction another server connection, so no session state lasts by luck.
CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
"""


@contextmanager
def running_pgbouncer(postgres):
    """Yields its port."""
    command = [find_program("pgbouncer", "/usr/sbin"), "pgbouncer.ini"]
    (port,) = free_ports(1)
    folder = postgres.folder
    (folder / "users.txt").write_text('"cattree" ""\n')
    (folder / "pgbouncer.ini").write_text(
        CONFIGURATION.format(server_port=postgres.port, port=port)
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(command, folder / "pgbouncer.log", cwd=folder, user=postgres.user):
        wait_until(is_listening, timeout=30)
        yield port
