"""Starts the replay. Under a tool a CUDA context takes 0.7 s, so it is made while torch imports."""

import ctypes
import os
import sys
import threading


def _make_context() -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


if __name__ == "__main__":
    early = threading.Thread(target=_make_context)
    early.start()
    from warpboard.evaluation.profile.replay import main

    early.join()
    status = main()
    sys.stdout.flush()
    os._exit(status)  # tearing torch down takes half a second
