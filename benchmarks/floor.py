"""The least that a run could cost: bare decoding and resizing, then bare inference, a thread per core.

Usage: python floor.py SESSIONS SIDE [MODEL]. It shares no code with the product.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np


def bare_inference(model: str):
    """A function that runs the model once. What the input holds hardly bears on the time."""
    if model.endswith(".onnx"):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        (tensor,) = session.get_inputs()
        feed = {tensor.name: np.random.default_rng(0).uniform(0, 255, tensor.shape).astype(np.float32)}
        return lambda: session.run(None, feed)
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter.invoke


def work(paths: list[Path], side: int, model: str | None) -> None:
    infer = bare_inference(model) if model else None
    for path in paths:
        image = cv2.imread(str(path))
        ratio = side / max(image.shape[:2])
        cv2.resize(image, (round(image.shape[1] * ratio), round(image.shape[0] * ratio)))
        if infer:
            infer()


def main(sessions: str, side: str, model: str | None = None) -> None:
    cv2.setNumThreads(1)
    paths = sorted(Path(sessions).rglob("*.jpg"))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(lambda core: work(paths[core::cores], int(side), model), range(cores)))


if __name__ == "__main__":
    main(*sys.argv[1:])
