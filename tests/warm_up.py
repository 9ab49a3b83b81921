"""Fetches the broker and compiles the model once, so that parallel tests do not each wait for them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from stream_maha import MahalanobisDetector
from tests.broker import jars

with ThreadPoolExecutor() as pool:
    fetching = pool.submit(jars)
    detector = MahalanobisDetector()
    detector.learn_many(np.eye(60, 2))
    detector.score_one({0: 1.0, 1: 1.0})
    fetching.result()
