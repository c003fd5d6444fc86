"""MediaPipe Pose with its defaults on every frame of some videos; `pose_speed.py` runs this.

Prints the videos' seconds, and the seconds and CPU seconds taken, without those for loading.
"""

import sys
import time
from importlib.metadata import version

import cv2
import numpy as np

if version("mediapipe") != "0.10.14":
    sys.exit("install mediapipe==0.10.14: versions after 0.10.21 report usage")

from mediapipe.python.solutions.pose import Pose

seconds, elapsed = 0.0, np.zeros(2)
for path in sys.argv[1:]:
    with Pose() as pose:
        pose.process(np.zeros((64, 64, 3), np.uint8))
        start = np.array([time.perf_counter(), time.process_time()])
        video = cv2.VideoCapture(path)
        while (frame := video.read()[1]) is not None:
            pose.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
            seconds += 1 / video.get(cv2.CAP_PROP_FPS)
        elapsed += np.array([time.perf_counter(), time.process_time()]) - start
print(seconds, *elapsed)
