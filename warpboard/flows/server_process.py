"""The loopback Prefect server's own process. It lives as long as its standard input is open.

The kernel closes that pipe however the parent ends, so not even `kill -9` leaves a server behind.
"""

import gc
import os
import socket
import sys
import threading


def main(listener_fd: int) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    gc.disable()  # start-up makes a million objects that all stay alive

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(final=True)
    gc.freeze()
    gc.enable()
    config = uvicorn.Config(app, lifespan="on", log_level="error", ws_ping_interval=None)
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=listener_fd)])


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)  # SQLite's log makes an abrupt end safe


if __name__ == "__main__":
    main(int(sys.argv[1]))
