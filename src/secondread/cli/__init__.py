"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import os
import signal
import sys

from secondread.errors import SecondreadError

_ONE_THREAD = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def main() -> None:
    # Calls run side by side, so a library's own threads would only get in their way.
    os.environ.update(dict.fromkeys(_ONE_THREAD, "1"))
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    gc.set_threshold(50_000)  # Importing makes many objects, and no garbage.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from secondread.cli.app import app

    try:
        app()
    except SecondreadError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except SystemExit as leaving:
        if leaving.code == 130:  # Interrupted. Do not wait for a stage that is still computing.
            print("Stopped. The same command goes on from here.", file=sys.stderr, flush=True)
            os._exit(130)
        raise
    finally:
        gc.freeze()  # Or the interpreter walks every object again as it exits.
