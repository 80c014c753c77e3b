"""Print the seconds that OpenCV's fast selective search takes on a folder. Arguments: the folder and the threads.

A program of its own, because it needs OpenCV's contrib build, which cannot share a process with mmcv's.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np


def search(image: np.ndarray) -> np.ndarray:
    segmentation = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    segmentation.setBaseImage(image)
    segmentation.switchToSelectiveSearchFast()
    return segmentation.process()


if __name__ == "__main__":
    images = [cv2.imread(str(path)) for path in Path(sys.argv[1]).iterdir()]
    start = time.perf_counter()
    with ThreadPoolExecutor(int(sys.argv[2])) as pool:
        list(pool.map(search, images))
    print(time.perf_counter() - start)
