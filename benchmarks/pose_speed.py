"""Time and memory of a timeline from 720p video, and the pose stage against MediaPipe's.

    python benchmarks/pose_speed.py DATA DIRECTORY [--minutes 60] [--peer PYTHON]

The footage is spliced from DATA/florence-mp4, enlarged, given noise, and repeated; it is kept in
DIRECTORY. PYTHON is that of an environment with mediapipe==0.10.14: later versions report usage.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
from florence_footage import COMPRESSED, FPS, Florence, write_video
from measure import get_cpu_seconds, print_row, run_process

import harflow
from harflow.features.video.landmarks import landmarks

RATE, SECONDS = 30, 30


def resize_frames(frames):
    random = np.random.default_rng(0)
    noise = [
        cv2.resize(random.integers(0, 12, (360, 640, 3), np.uint8), (1280, 720)) for _ in "123"
    ]
    for index in range(RATE * SECONDS):
        frame = cv2.resize(frames[index * FPS // RATE], (960, 720), interpolation=cv2.INTER_CUBIC)
        wide = cv2.copyMakeBorder(frame, 0, 0, 160, 160, cv2.BORDER_REPLICATE)
        yield cv2.add(wide, noise[index % len(noise)])


def concatenate_copies(source, path, times):
    """Without encoding again."""
    with av.open(path, "w") as out:
        for turn in range(times):
            with av.open(source) as video:
                if not turn:
                    stream = out.add_stream_from_template(video.streams.video[0])
                for packet in (packet for packet in video.demux() if packet.size):
                    packet.pts = packet.dts = packet.pts + round(turn * SECONDS / packet.time_base)
                    packet.stream = stream
                    out.mux(packet)


def time_timeline(florence, directory, minutes):
    model, long = directory / "timeline.harflow", directory / "long.mp4"
    if not model.exists():
        table = florence.write_spliced(directory)
        header, *lines = table.read_text().splitlines()
        (directory / "held.csv").write_text("\n".join([header, *lines[-2:]]))
        recordings = harflow.load_dataset(table).clips[:3]
        harflow.save_model(harflow.make_model("timeline").fit(recordings), model)
    concatenate_copies(directory / "720p.mp4", long, round(60 * minutes / SECONDS))
    before = get_cpu_seconds()
    seconds, megabytes = run_process(sys.executable, "-m", "harflow", "predict", model, long)
    cpu_seconds = get_cpu_seconds() - before
    megabits = 8e-6 * long.stat().st_size / (60 * minutes)
    print_row("Video", "Time", "CPU time", "Memory", header=True)
    video = f"{minutes:g} min at {megabits:.1f} Mbit/s"
    print_row(video, f"{seconds:.0f} s", f"{cpu_seconds:.0f} s", f"{megabytes:.0f} MB")


def time_pose_stage(paths):
    """As `mediapipe_pose.py`: seconds and CPU seconds, with decoding and without loading."""
    landmarks(np.zeros((2, 64, 64, 3), np.uint8), networks="blazepose")
    start = np.array([time.perf_counter(), time.process_time()])
    for path in paths:
        landmarks(harflow.Video(path), networks="blazepose")
    return np.array([time.perf_counter(), time.process_time()]) - start


def compare_with_peer(florence, directory, peer):
    os.environ["HARFLOW_CACHE_GB"] = "0"
    videos = {
        "720p at 30 fps": [directory / "720p.mp4"],
        "Clips of a second, 240p at 20 fps": [clip.video.path for clip in florence.clips[::10]],
    }
    print_row("For a second of video", "harflow", "CPU", "MediaPipe", "CPU", header=True)
    for title, paths in videos.items():
        command = [peer, Path(__file__).with_name("mediapipe_pose.py"), *paths]
        seconds, *peer_times = map(float, subprocess.check_output(command).split())
        print_row(
            title,
            *(
                f"{1000 * elapsed / seconds:.0f} ms"
                for elapsed in (*time_pose_stage(paths), *peer_times)
            ),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    data = Florence(arguments.data_directory)
    arguments.directory.mkdir(parents=True, exist_ok=True)
    if not (arguments.directory / "720p.mp4").exists():
        spliced, _ = data.splice_clips("actor10", np.random.default_rng(0))
        write_video(arguments.directory / "720p.mp4", resize_frames(spliced), RATE, COMPRESSED)
    if arguments.minutes:
        time_timeline(data, arguments.directory, arguments.minutes)
    if arguments.peer:
        compare_with_peer(data, arguments.directory, arguments.peer)
