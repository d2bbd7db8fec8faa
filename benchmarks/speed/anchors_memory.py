"""The peak memory of anchors on long texts and on large images.

It stands apart from quality/anchors, whose imports would count towards the peaks.
"""

import numpy as np

from benchmarks.runner import Benchmark, Details
from benchmarks.support.processes import in_new_process
from benchmarks.support.timing import peak_megabytes
from pellucid import adapt, registry

benchmark = Benchmark()


def peak_on_texts():
    texts = [" ".join(f"w{i}" for i in range(5000))] * 8
    model = adapt(lambda batch: [" w7 " in text for text in batch], returns="labels")
    registry.get("anchor-text")(model, progress=False).explain(texts)
    return peak_megabytes()


def peak_on_images():
    images = np.random.default_rng(0).random((2, 1024, 1024, 3), np.float32)
    model = adapt(lambda batch: batch[:, :50, :50].std(axis=(1, 2, 3)) > 0.2, returns="labels")
    registry.get("anchor-image")(model, progress=False).explain(images)
    return peak_megabytes()


@benchmark.part
def memory():
    peaks = {"8 texts of 5,000 words": peak_on_texts, "2 images of 1,024 × 1,024": peak_on_images}
    yield Details("Peak memory, MB", [{size: in_new_process(measure) for size, measure in peaks.items()}])
