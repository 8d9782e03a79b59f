"""nginx with the shipped configuration. Only the addresses are changed, to ports on loopback."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.programs import find_program, free_ports, running
from tests.support.server import wait_until

SHIPPED = Path(__file__).parents[2] / "deploy" / "nginx.conf"
TEMPORARY_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def running_nginx(folder, first_port, second_port):
    """Yields the service's URL, with its prefix."""
    nginx = find_program("nginx", "/usr/sbin")
    (port,) = free_ports(1)
    site = SHIPPED.read_text()
    for shipped, local in {
        "server api-1:8000": f"server 127.0.0.1:{first_port}",
        "server api-2:8000": f"server 127.0.0.1:{second_port}",
        "listen 8080": f"listen 127.0.0.1:{port}",
    }.items():
        assert shipped in site
        site = site.replace(shipped, local)
    paths = "".join(f"{name}_temp_path {folder / name};" for name in TEMPORARY_FOLDERS)
    configuration = folder / "nginx.conf"
    configuration.write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {paths}\n{site} }}"
    )

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False).is_redirect

    command = [nginx, "-e", "stderr", "-c", configuration]
    with running(command, folder / "nginx.log", stop=subprocess.Popen.terminate) as process:
        wait_until(lambda: process.poll() is not None or answers())
        assert process.poll() is None, (folder / "nginx.log").read_text()
        yield f"http://127.0.0.1:{port}/cattree"
