"""ONNX Runtime, set up alike for every network."""

import os
from typing import Any


def open_session(onnx: bytes) -> Any:
    """A session that uses one thread a call. Threads may share it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # By default it reports to its maker.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would plan and keep a buffer for each tile shape.
    options.log_severity_level = 4  # Failures are raised.
    # A network may name files to take its weights from. None that is ours does.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
