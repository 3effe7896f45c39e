import subprocess
import sys
from pathlib import Path

LOGGING_TRACKER = """
from cswin.trackers import Estimate

class Tracker:
    log = open("tracker.log", "w")  # a class is a reference cycle, so only the collector closes this

    def start(self, frame, box):
        self.box = box

    def update(self, frame):
        self.log.write("update\\n")
        return Estimate(self.box)
"""


def test_a_user_trackers_open_file_is_flushed_at_exit(tmp_path, synthetic_clip, encode_video):
    encode_video(tmp_path / "clip.mp4", synthetic_clip[0][:4])
    Path(tmp_path, "logged.py").write_text(LOGGING_TRACKER)
    command = [sys.executable, "-m", "cswin.cli", "track", "clip.mp4", "--box=10,10,30,30"]
    subprocess.run([*command, "--tracker=logged.py:Tracker"], cwd=tmp_path, check=True)
    assert Path(tmp_path, "tracker.log").read_text() == "update\n" * 3
